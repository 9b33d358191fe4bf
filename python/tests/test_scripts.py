"""Ordinary PyTorch scripts give the same numbers once `torch` is renamed, and what they rely on."""

from collections import OrderedDict
from pathlib import Path

import pytest
import torch
from processes import BUILD, python, run

import tenon
from tenon import nn

SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.py"))


def results_of(source):
    names = {"__name__": "script"}
    exec(source, names)
    return names["results"]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_gives_pytorchs_results_on_any_backend(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = results_of(script.read_text())
    assert len(expected) > 5
    for backend in ("cpu", "sim"):
        with tenon.device(backend):
            found = results_of(script.read_text().replace("torch", "tenon"))
        assert found == pytest.approx(expected, rel=1e-4), backend


@pytest.mark.parametrize(
    "text",
    [
        "x.clone().resize_(2, 2)",
        "x.clone().resize_(3)",
        "t.empty(0).resize_(2, 2).fill_(1), t.empty(0, 2)[:, 1].resize_as_(x).copy_(x)",
        "x.clone().resize_(1, 2, 1, 2, memory_format=t.channels_last).stride()",
        "t.dot(x, tensor=x)",
        "t.split(tensor=x, split_size_or_sections=3)",
        "x.split(split_size=3)",
        "t.linalg.inv(A=2 * t.eye(2))",
        "t.nn.functional.one_hot(input=x.long())",
        "t.result_type(tensor=x, other=1j)",
        "t.LongTensor([1.5, 2])",
        "t.DoubleTensor(2, 3).shape, t.ByteTensor().shape, t.IntTensor(x.shape).shape",
        "x.type(t.HalfTensor), x.type(x.long().type()), x.type(t.int8), x.bool().type()",
        "isinstance(x, t.FloatTensor), isinstance(x, t.LongTensor), isinstance(1, t.LongTensor)",
        "x.get_device()",
    ],
)
def test_an_expression_prints_as_in_pytorch(text):
    def printed(library):
        return repr(eval(text, {"t": library, "x": library.arange(4.0)}))

    assert printed(tenon) == printed(torch).replace("torch", "tenon")


def test_a_prefix_goes_from_the_keys_as_in_pytorch():
    def consumed(library):
        state = OrderedDict([("module.a", 1), ("b", 2), ("module.module.a", 3), ("c.module.d", 4)])
        library.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
        return list(state.items())

    assert consumed(tenon) == consumed(torch)


def test_a_number_is_a_device_of_the_default_plugin():
    with tenon.device("sim:1"):
        x = tenon.ones(2)
        for index in (0, 1):
            made = [x.to(index), x.to(index, tenon.half), x.new_tensor([1], device=index)]
            made += [tenon.zeros(1, device=index), tenon.tensor([1], device=index)]
            made.append(nn.Linear(1, 1).to(index).weight)
            assert {y.device for y in made} == {tenon.device(index), tenon.device("sim", index)}
            assert made[0].get_device() == index
        for index in (2, -1):
            with pytest.raises(tenon.SetupError, match=f"no device {index}: it has 2"):
                x.to(index)
        for wrong in (True, 1.0, 2**40):
            with pytest.raises(TypeError, match="cannot take"):
                x.to(wrong)


def test_cuda_is_the_plugin_of_that_name(tmp_path):
    source = """
        from tenon import cuda
        assert cuda.is_available() and cuda.device_count() >= 1
        cuda.set_device(0)
        x = tenon.arange(3.0).cuda()
        y = tenon.nn.Linear(3, 1).cuda("cuda:0")(x)
        cuda.synchronize()
        cuda.empty_cache()
        assert cuda.get_device_name() == y.device.name
        print(y.device, cuda.current_device(), x.tolist())
    """
    done = run(tmp_path, python(source), TENON_PLUGIN_PATH=BUILD / "named_cuda")
    assert done.stdout == "cuda:0 0 [0.0, 1.0, 2.0]\n"
    with pytest.raises(ValueError, match="a device of cuda, not cpu"):
        tenon.ones(1).cuda("cpu")


def test_the_version_is_the_commands(tmp_path):
    assert tenon.__version__ in run(tmp_path, [BUILD / "bin" / "tenon", "--version"]).stdout.split()


@pytest.mark.parametrize(
    "text",
    [
        "nn.Embedding(3, 2, sparse=True)(x.long())",
        "nn.EmbeddingBag(3, 2, sparse=True)(x.long()[None])",
        "nn.functional.gumbel_softmax(x, eps=1)",
        "tenon.Stream(priority=-1)",
        "tenon.compile(abs, dynamic=True)",
        "tenon.autograd.grad(x.sum(), x, only_inputs=False)",
    ],
)
def test_an_option_that_cannot_work_warns_at_the_callers_line(text):
    names = {"tenon": tenon, "nn": nn, "x": tenon.ones(2, requires_grad=True)}
    with pytest.warns(UserWarning, match="has no effect") as caught:
        eval(text, names)
    assert [warning.filename for warning in caught] == ["<string>"]


def test_the_options_of_a_job_work_warn_or_are_refused(tmp_path):
    source = """
        import pytest
        from tenon import distributed, nn

        with pytest.raises(ValueError, match="backend is 'mine'"):
            distributed.rpc.init_rpc("only", "mine")
        with pytest.warns(UserWarning, match="init_method has no effect"):
            distributed.init_process_group(init_method="file:///nowhere")
        model = nn.parallel.DistributedDataParallel(nn.Linear(2, 1).to("sim"), device_ids=[0])
        print(model(tenon.ones(2)).device, model(input=tenon.ones(2)).device)
        distributed.destroy_process_group()
    """
    assert run(tmp_path, python(source)).stdout == "sim:0 sim:0\n"
