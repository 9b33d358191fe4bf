"""Each layer is made from the same text in both libraries, and gets PyTorch's state dict."""

import inspect
import math

import pytest
import torch

import tenon
from tenon import nn

ACTIVATIONS = """ReLU() ReLU6() LeakyReLU(0.2) ELU(0.5) CELU(0.5) SELU() GELU('tanh') SiLU() Mish()
    GLU(1) Sigmoid() LogSigmoid() Hardsigmoid() Hardswish() Tanh() Hardtanh(-0.5,0.2) Tanhshrink()
    Hardshrink(0.3) Softshrink(0.3) Softplus(2,1) Softsign() Threshold(0.1,2) Softmax(1) Softmin(0)
    LogSoftmax(2) PReLU(4) Identity(1,a=2) Flatten() Unflatten(1,(2,2)) RReLU().eval()
    Dropout(0.3).eval() Dropout(1.0) Dropout1d(1.0) AlphaDropout().eval() ChannelShuffle(2)
    FeatureAlphaDropout().eval() LocalResponseNorm(2) LayerNorm((4,6)) LayerNorm(6,bias=False)
    RMSNorm(6) GroupNorm(2,4) Linear(6,3) Linear(6,3,False) BatchNorm1d(4) InstanceNorm1d(4)
    SyncBatchNorm(4) SyncBatchNorm(4).eval()"""

# Each is made for 1, 2 and 3 dimensions.
SPATIAL = """ConvNd(4,6,3) ConvNd(4,2,2,2,1,2,2,False) ConvNd(4,2,2,padding='same')
    ConvNd(4,2,4,padding='same',padding_mode='reflect') ConvNd(4,2,3,1,1,padding_mode='circular')
    ConvTransposeNd(4,2,2) ConvTransposeNd(4,6,3,2,1,1,2,dilation=2) MaxPoolNd(2)
    MaxPoolNd(3,2,1,return_indices=True,ceil_mode=True) AvgPoolNd(3,2,1,count_include_pad=False)
    LPPoolNd(2,2) AdaptiveAvgPoolNd(4) AdaptiveMaxPoolNd(2,True) BatchNormNd(4,momentum=None)
    BatchNormNd(4).eval() BatchNormNd(4,affine=False,track_running_stats=False).eval()
    BatchNormNd(4,bias=False) InstanceNormNd(4,affine=True,track_running_stats=True) ZeroPadNd(1)
    ReflectionPadNd(2) ReplicationPadNd(1) Upsample(scale_factor=1.5)"""

PLANAR = """Conv2d(4,2,(3,2),(2,1),(0,2),padding_mode='replicate') AvgPool2d(2,divisor_override=3)
    AdaptiveAvgPool2d((None,2)) Upsample((4,9),mode='bilinear',align_corners=True) PixelShuffle(2)
    PixelUnshuffle(2) Unfold(2,stride=2) ZeroPad2d((1,0,2,3)) Dropout2d(1.0)"""

PAIRS = """L1Loss() MSELoss(reduction='none') SmoothL1Loss(beta=0.5) HuberLoss('sum',0.5)
    PoissonNLLLoss() CosineSimilarity() PairwiseDistance(3)"""

ATTENTION = "MultiheadAttention(6,2"
ENCODER = "TransformerEncoderLayer(6,2,5,0.0"

# A layer, and the arguments of its call. x(...) is random, and t(...) is a tensor of given values.
CASES = [
    *((layer, "x(2,4,6)") for layer in ACTIVATIONS.split()),
    *(
        (layer.replace("Nd", f"{rank}d"), f"x(2,4{',6' * rank})")
        for layer in SPATIAL.split()
        for rank in (1, 2, 3)
    ),
    *((layer, "x(2,4,6,6)") for layer in PLANAR.split()),
    *((layer, "x(3,4),x(3,4)") for layer in PAIRS.split()),
    ("Dropout3d(1.0)", "x(1,2,2,2,2)"),
    ("Fold((4,4),2)", "x(1,8,9)"),
    ("InstanceNorm2d(2)", "x(2,3,3)"),
    ("ConvTranspose2d(2,2,3,2,1)", "x(1,2,3,3),output_size=(6,5)"),
    ("Embedding(5,3,padding_idx=-1)", "t([[4,0],[0,2]])"),
    ("Embedding(5,3,max_norm=0.5,scale_grad_by_freq=True)", "t([1,1,3])"),
    ("Embedding.from_pretrained(x(5,3).detach(),False,1)", "t([1,1,3])"),
    ("EmbeddingBag(5,3,padding_idx=1)", "t([1,4,3,1]),t([0,3])"),
    ("EmbeddingBag(5,3,mode='sum',include_last_offset=True)", "t([1,4,3]),t([0,1,3]),x(3)"),
    ("NLLLoss(ignore_index=1)", "x(3,4),t([1,0,3])"),
    ("CrossEntropyLoss(t([1.,2,3,4]),label_smoothing=0.1)", "x(3,4),t([1,0,3])"),
    ("BCELoss(t([1.,2]))", "x(2).sigmoid(),t([0.,1])"),
    ("BCEWithLogitsLoss(pos_weight=t([2.,3]))", "x(2),target=t([0.5,1])"),
    ("KLDivLoss(reduction='batchmean',log_target=True)", "x(3,4),x(3,4)"),
    ("GaussianNLLLoss(full=True)", "x(3),x(3),x(3).exp()"),
    ("SoftMarginLoss()", "x(2),t([1.,-1])"),
    ("MultiLabelSoftMarginLoss()", "x(1,2),t([[1.,0]])"),
    ("MultiMarginLoss(2,0.5)", "x(2,3),t([2,0])"),
    ("MultiLabelMarginLoss()", "x(1,3),t([[2,-1,0]])"),
    ("CTCLoss(2,'sum')", "x(4,1,3).log_softmax(2),t([[0,1]]),[4],[2]"),
    ("HingeEmbeddingLoss(2)", "x(2),t([1.,-1])"),
    ("MarginRankingLoss(2)", "x(2),x(2),t([1.,-1])"),
    ("CosineEmbeddingLoss(-0.9)", "x(2,3),x(2,3),t([1.,-1])"),
    ("TripletMarginLoss(3,swap=True)", "x(2,3),x(2,3),x(2,3)"),
    (f"{ATTENTION})", "*[x(3,2,6)]*3"),
    (f"{ATTENTION},bias=False)", "x(3,6),x(2,6),x(2,6),t([False,True]),attn_mask=x(2,3,2)>9"),
    (f"{ATTENTION},0.5).eval()", "x(3,2,6),*[x(4,2,6)]*2,x(2,4),False,x(4,3,4)"),
    (
        f"{ATTENTION},0,True,True,True,4,5,True)",
        "x(2,3,6),x(2,4,4),x(2,4,5),x(2,4),attn_mask=x(3,4),average_attn_weights=False",
    ),
    (f"{ENCODER})", "x(2,2,6),src_key_padding_mask=t([[False,True],[False,False]])"),
    (
        f"TransformerEncoder(nn.{ENCODER},'gelu',1e-3,True,True),2,nn.LayerNorm(6),False)",
        "x(2,2,6),t([[False,True],[False,False]]),is_causal=True",
    ),
    (
        "TransformerDecoderLayer(6,2,5,0.0,norm_first=True,bias=False)",
        "x(3,2,6),x(4,2,6),None,x(3,4)",
    ),
    (
        "Transformer(6,2,1,2,5,0.0,batch_first=True)",
        "x(2,4,6),x(2,3,6),x(4,4),nn.Transformer.generate_square_subsequent_mask(3).double()",
    ),
]


def converted(tensor):
    return tenon.tensor(tensor.detach().numpy())


def outcome(library, layer, call, state=None):
    """Outputs, gradients and state after two calls, and the state before them."""
    generator = torch.Generator().manual_seed(0)
    leaves = []

    def adopt(tensor):
        return tensor if library is torch else converted(tensor)

    def random(*shape):
        return adopt(torch.randn(shape, generator=generator, dtype=torch.float64))

    def x(*shape):
        leaves.append(random(*shape).requires_grad_())
        return leaves[-1]

    def t(values):
        tensor = torch.tensor(values)
        return adopt(tensor.double() if tensor.is_floating_point() else tensor)

    module = eval(f"nn.{layer}", {"nn": library.nn, "x": x, "t": t}).double()
    if state is None:
        for value in module.state_dict().values():
            if value.is_floating_point():
                value.add_(torch.rand(value.shape) / 2)
        state = {key: value.clone() for key, value in module.state_dict().items()}
    else:
        module.load_state_dict({key: converted(value) for key, value in state.items()})
    results = []
    for _ in range(2):
        outputs = eval(f"module({call})", {"nn": library.nn, "module": module, "x": x, "t": t})
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        results += outputs
        sum((y * random(*y.shape)).sum() for y in outputs if y is not None).backward()
    results += [leaf.grad for leaf in (*leaves, *module.parameters())]
    results += module.state_dict().values()
    arrays = [None if value is None else value.detach().cpu().numpy() for value in results]
    return arrays, list(module.state_dict()), state


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("layer", "call"), CASES, ids=[layer for layer, _ in CASES])
def test_outputs_gradients_and_state_agree_with_pytorch(layer, call):
    torch.manual_seed(0)
    expected, expected_keys, state = outcome(torch, layer, call)
    found, keys, _ = outcome(tenon, layer, call, state)
    assert keys == expected_keys
    # Even in float64, PyTorch takes the slope of hardsigmoid, 1/6, as a float32.
    rtol = 2**-24 if layer == "Hardsigmoid()" else 1e-9
    torch.testing.assert_close(found, expected, rtol=rtol, atol=1e-9)


def test_is_causal_without_a_mask_hides_later_positions():
    layer, x = nn.TransformerEncoderLayer(4, 2, 8, 0.0), tenon.randn(3, 2, 4)
    assert tenon.allclose(layer(x, is_causal=True)[:2], layer(x[:2], is_causal=True), atol=1e-5)
    assert not tenon.allclose(layer(x)[:2], layer(x[:2]), atol=1e-5)


LAYERS = [name for name, value in vars(nn).items() if inspect.isclass(value) and name[0] != "_"]


def test_every_layer_has_a_case():
    text = " ".join(layer for layer, _ in CASES)
    others = {"Module", "Sequential", "Parameter", "RNNBase", "TransformerDecoder"}
    others |= {kind + form for kind in ("Module", "Parameter") for form in ("List", "Dict")}
    # test_recurrent.py has these.
    others |= {kind + form for kind in ("RNN", "LSTM", "GRU") for form in ("", "Cell")}
    assert {name for name in LAYERS if f"{name}(" not in text} == others


# PyTorch's RNN names none of its arguments.
@pytest.mark.parametrize("name", sorted(set(LAYERS) - {"Parameter", "RNN"}))
def test_constructors_take_the_arguments_of_pytorch(name):
    def described(library):
        found = inspect.signature(getattr(library.nn, name).__init__).parameters.values()
        return [
            (p.name, p.kind, p.default.__name__ if inspect.isroutine(p.default) else p.default)
            for p in found
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            and p.name not in ("min_value", "max_value")  # which PyTorch has deprecated
        ]

    assert described(tenon) == described(torch)


def assert_alike_in_distribution(found, expected):
    """By the Kolmogorov-Smirnov distance, which equal distributions pass but once in a million."""
    found, expected = (
        torch.tensor(found.detach().cpu().numpy()).flatten(),
        expected.detach().flatten(),
    )
    points = torch.cat([found, expected])
    ours, theirs = (torch.searchsorted(x.sort().values, points) for x in (found, expected))
    assert (ours - theirs).abs().max() <= 3.8 * math.sqrt(len(found))


@pytest.mark.parametrize(
    "layer",
    """Linear(30,2000) Conv2d(8,2000,3,groups=4) ConvTranspose1d(40,2000,3) Embedding(99,99,3)
    BatchNorm1d(99) LayerNorm(99) PReLU(99) MultiheadAttention(256,2,add_bias_kv=True,kdim=32)
    Transformer(64,2,1,1,256,batch_first=True)""".split(),  # noqa: SIM905
)
def test_layers_start_as_those_of_pytorch(layer):
    tenon.manual_seed(0)
    torch.manual_seed(0)
    found, expected = (
        eval(layer, vars(library.nn).copy()).state_dict() for library in (tenon, torch)
    )
    for key, value in expected.items():
        assert_alike_in_distribution(found[key], value)


@pytest.mark.parametrize(
    "call",
    """uniform_(w,-1,3) normal_(w,1,2) constant_(w,2) trunc_normal_(w,1,2,0,2) xavier_uniform_(w,2)
    xavier_normal_(w) kaiming_uniform_(w,0.5) kaiming_normal_(w,0,'fan_out','tanh')
    orthogonal_(w,2)""".split(),  # noqa: SIM905
)
def test_initialisers_draw_as_those_of_pytorch(call):
    def filled(library):
        library.manual_seed(0)
        weight = library.empty(90, 40, 5, requires_grad=True)
        assert eval(call, vars(library.nn.init) | {"w": weight}) is weight
        return weight

    assert_alike_in_distribution(filled(tenon), filled(torch))


def test_structured_initialisers_have_their_structure():
    for call in ("eye_(empty(2,3))", "dirac_(empty(6,2,3,4),2)", "dirac_(empty(2,3,3))"):
        found, expected = (eval(call, vars(x.nn.init) | {"empty": x.empty}) for x in (tenon, torch))
        assert found.tolist() == expected.tolist()
    tall = nn.init.orthogonal_(tenon.empty(7, 4))
    assert tenon.allclose(tall.T @ tall, tenon.eye(4), atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Conv2d(3,4,3,groups=2)", "do not form 2 groups"),
        ("Conv2d(3,4,3,2,'same')", "needs a stride of 1"),
        ("ConvTranspose1d(1,1,3,2)(ones(1,1,2),[9])", r"from \[5\] to \[6\]"),
        ("BatchNorm2d(3)(ones(2,3))", "needs 4 dimensions"),
        ("SyncBatchNorm(3)(ones(2,4))", "needs 3 channels"),
        ("Dropout(2)", "no probability"),
        ("Embedding(3,2,3)", "out of range"),
        ("MultiheadAttention(5,2)", "do not form 2 heads"),
        ("MultiheadAttention(2,1)(*[ones(3,2)]*3,attn_mask=ones(1,3))", r"shape \[3, 3\] or"),
        ("MultiheadAttention(2,1)(ones(3,2,2),*[ones(3,1,2)]*2)", "one batch size"),
        ("init.trunc_normal_(ones(3),0,1,10,11)", "over 6 deviations"),
        ("init.xavier_normal_(ones(3))", "needs 2 to 16 dimensions"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(text, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        eval(text, vars(nn) | {"ones": tenon.ones})
