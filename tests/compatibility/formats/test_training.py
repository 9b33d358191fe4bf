"""A run that resumes from a stored file goes on as PyTorch's did without stopping.

Each was saved after three steps. Here everything is made with other settings than it had then, so
that only the file can put them right.
"""

import pytest
from stored import EXPECTED, FILES, tensors_in

import tenon
from tenon import nn, optim
from tenon.optim import lr_scheduler


class Factor:
    def __init__(self, base):
        self.base = base

    def __call__(self, epoch):
        return self.base**epoch


OPTIMIZERS = ["SGD", "Adam", "AdamW", "Adadelta", "Adagrad", "RMSprop"]
SCHEDULES = {
    "LambdaLR": lambda o: lr_scheduler.LambdaLR(o, Factor(9)),
    "StepLR": lambda o: lr_scheduler.StepLR(o, 99, 9),
    "MultiStepLR": lambda o: lr_scheduler.MultiStepLR(o, [99], 9),
    "ExponentialLR": lambda o: lr_scheduler.ExponentialLR(o, 9),
    "ConstantLR": lambda o: lr_scheduler.ConstantLR(o, 0.9, 99),
    "LinearLR": lambda o: lr_scheduler.LinearLR(o, 0.9, 0.1, 99),
    "CosineAnnealingLR": lambda o: lr_scheduler.CosineAnnealingLR(o, 99, 9),
    "CosineAnnealingWarmRestarts": lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 99, 9, 9),
    "OneCycleLR": lambda o: lr_scheduler.OneCycleLR(o, 9, 99, cycle_momentum=False),
    "SequentialLR": lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.ConstantLR(o, 0.9, 99), lr_scheduler.ExponentialLR(o, 9)], [99]
    ),
    "ReduceLROnPlateau": lambda o: lr_scheduler.ReduceLROnPlateau(o, patience=99),
}


@pytest.fixture(scope="module")
def saved():
    return tenon.load(FILES / "training.safetensors") | tenon.load(FILES / "optimizers.safetensors")


def loss_of(model):
    return model(tenon.tensor([[1.0, -1.0], [0.5, 2.0]])).square().sum()


def weights_of(model):
    return [value for parameter in model.parameters() for value in parameter.flatten().tolist()]


def modules_with_state(nn):
    return nn.ModuleDict(
        {
            "linear": nn.Linear(2, 1),
            "conv": nn.Conv1d(1, 2, 2),
            "conv_transpose": nn.ConvTranspose2d(2, 1, 1),
            "embedding": nn.Embedding(3, 1),
            "embedding_bag": nn.EmbeddingBag(2, 1),
            "prelu": nn.PReLU(2),
            "batch_norm": nn.BatchNorm2d(2),
            "instance_norm": nn.InstanceNorm1d(1, affine=True, track_running_stats=True),
            "layer_norm": nn.LayerNorm(2),
            "rms_norm": nn.RMSNorm(2),
            "group_norm": nn.GroupNorm(1, 2),
            "rnn": nn.RNN(1, 1),
            "lstm": nn.LSTM(1, 2, 2, bidirectional=True, proj_size=1),
            "gru_cell": nn.GRUCell(1, 1),
            "attention": nn.MultiheadAttention(2, 1, add_bias_kv=True, kdim=1, vdim=3),
            "transformer": nn.Transformer(2, 1, 1, 1, 2),
        }
    )


def test_every_kind_of_module_takes_all_of_its_stored_state():
    modules = modules_with_state(nn)
    modules.load_state_dict(tenon.load(FILES / "modules.safetensors"), strict=True)
    held = {k: (list(x.shape), x.flatten().tolist()) for k, x in modules.state_dict().items()}
    assert held == tensors_in(FILES / "modules.safetensors")


def test_every_optimizer_has_a_stored_state():
    classes = {name: x for name, x in vars(optim).items() if isinstance(x, type)}
    found = {name for name, x in classes.items() if issubclass(x, optim.Optimizer)}
    assert found == {"Optimizer", *OPTIMIZERS}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_takes_the_same_next_steps(saved, name):
    model = nn.Linear(2, 2)
    optimizer = getattr(optim, name)([{"params": [p]} for p in model.parameters()], lr=9)
    model.load_state_dict(saved[name]["model"])
    optimizer.load_state_dict(saved[name]["optimizer"])
    for _ in range(2):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()
    assert weights_of(model) == pytest.approx(EXPECTED[name], rel=1e-5)


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_gives_the_same_next_rates(saved, name):
    optimizer = optim.SGD([nn.Parameter(tenon.ones(1))], lr=9, momentum=0.5)
    schedule = SCHEDULES[name](optimizer)
    optimizer.load_state_dict(saved[name]["optimizer"])
    schedule.load_state_dict(saved[name]["schedule"])
    settings = []
    for _ in range(6):
        settings += [*schedule.get_last_lr(), optimizer.param_groups[0]["momentum"]]
        schedule.step(*[1.0] * (name == "ReduceLROnPlateau"))
    assert settings == pytest.approx(EXPECTED[name], rel=1e-12)


def test_a_scaler_resumes_from_its_state_dict(saved):
    scaler = tenon.amp.GradScaler()
    scaler.load_state_dict(saved["scaler"])
    assert scaler.state_dict() == EXPECTED["scaler"]


@pytest.mark.parametrize("writer", ["python", "cxx"])
def test_a_checkpoint_resumes_whole(writer):
    """checkpoint_test.cpp does the same in C++."""
    model = nn.Linear(2, 2)
    optimizer = optim.AdamW(model.parameters(), lr=9)
    schedule = lr_scheduler.StepLR(optimizer, 4, 0.5)
    scaler = tenon.amp.GradScaler()
    epoch, plateau, random = {"last_epoch": 0}, {}, {}
    tenon.io.load_checkpoint(
        FILES / f"checkpoint_{writer}.safetensors",
        model=model,
        optimizer=optimizer,
        scaler=scaler,
        schedule=epoch,
        plateau=plateau,
        generator=random,
    )
    schedule.load_state_dict(epoch)
    for _ in range(2):
        optimizer.zero_grad()
        scaler.scale(loss_of(model)).backward()
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
    assert weights_of(model) == pytest.approx(EXPECTED["checkpoint"], rel=1e-5)
    assert scaler.get_scale() == EXPECTED["checkpoint_scale"]
    assert plateau == {"best": 0.25, "num_bad_epochs": 1, "cooldown_counter": 0}
    # What release 1.0 drew next.
    drawn = tenon.rand(3, generator=tenon.Generator().set_state(random["state"]))
    assert (drawn * 2**24).tolist() == [9315264, 2751412, 12745834]
