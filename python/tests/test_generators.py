import copy

import pytest

import tenon

DRAWS = """rand(5,G) randn(2,3,G) randint(9,(5,),G) randint(2,9,(5,),G) randperm(9,G)
    normal(0,1,(5,),G) normal(x,x,G) bernoulli(x,G) multinomial(x,9,True,G) rand_like(x,G)
    randn_like(x,G) randint_like(x,9,G) Tensor.uniform_(x,G) Tensor.normal_(x,G) Tensor.random_(x,G)
    Tensor.bernoulli_(x,G) Tensor.exponential_(x,G) Tensor.geometric_(x,0.1,G) Tensor.cauchy_(x,G)
    Tensor.log_normal_(x,G) rand(5,out=x[0],G) nn.init.uniform_(x,G) nn.init.normal_(x,G)
    nn.init.trunc_normal_(x,G) nn.init.xavier_uniform_(x,G) nn.init.xavier_normal_(x,G)
    nn.init.kaiming_uniform_(x,G) nn.init.kaiming_normal_(x,G) nn.init.orthogonal_(x,G)"""


@pytest.mark.parametrize("call", DRAWS.split())
def test_a_draw_takes_its_generators_numbers_and_leaves_the_default_alone(call):
    def draw(generator):
        names = {"tenon": tenon, "x": tenon.full((5, 5), 0.5), "g": generator}
        return eval(f"tenon.{call.replace('G', 'generator=g')}", names).tolist()

    tenon.manual_seed(3)
    expected = [draw(None), draw(None)]
    before = tenon.get_rng_state()
    own = tenon.Generator().manual_seed(3)
    assert [draw(own), draw(own)] == expected
    assert expected[0] != expected[1]
    assert tenon.equal(tenon.get_rng_state(), before)


def test_a_state_or_a_copy_repeats_the_numbers_on_any_device():
    own = tenon.Generator().manual_seed(-1)
    tenon.rand(3, generator=own)
    twins = copy.deepcopy(own), tenon.Generator().set_state(own.get_state())
    expected = tenon.rand(4, generator=own).tolist()
    for twin in twins:
        assert twin.initial_seed() == 2**64 - 1
        assert tenon.rand(4, device="reference", generator=twin).tolist() == expected
    assert own.seed() == own.initial_seed()


def test_manual_seed_returns_the_default_generator():
    assert tenon.manual_seed(7) is tenon.default_generator
    assert tenon.initial_seed() == tenon.default_generator.initial_seed() == 7


def test_a_refused_draw_does_not_keep_its_generator():
    own = tenon.Generator()
    before = own.get_state()
    with pytest.raises(RuntimeError, match="cannot draw"):
        tenon.randint(3, 3, (1,), generator=own)
    tenon.rand(1)
    assert tenon.equal(own.get_state(), before)
    with pytest.raises(TypeError, match="generator=int"):
        tenon.rand(1, generator=3)
    with pytest.raises(RuntimeError, match="16 bytes"):
        own.set_state(before[:8])


def test_integers_are_drawn_on_a_device_whose_int64_has_32_bits():
    tenon.manual_seed(5)
    order = tenon.randperm(50, device="npu").tolist()
    assert sorted(order) == list(range(50)) != order
    assert set(tenon.randint(-5, 9, (500,), device="npu").tolist()) == set(range(-5, 9))
    assert 2**30 < tenon.randint(2**31 - 1, (50,), device="npu").max().item() < 2**31 - 1
