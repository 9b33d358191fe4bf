"""An image classifier, with a loader's workers, a schedule, and a checkpoint that it resumes."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader, Dataset

random = np.random.default_rng(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.manual_seed(1)
torch.cuda.manual_seed_all(1)


class Images(Dataset):
    def __init__(self, count):
        self.labels = random.integers(0, 3, count)
        self.pixels = random.normal(self.labels[:, None, None], size=(count, 10, 10))

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return torch.from_numpy(self.pixels[index]).float().unsqueeze(0), int(self.labels[index])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3, 1)
        self.norm = nn.BatchNorm2d(4)
        self.fc = nn.Linear(64, 3)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.norm(self.conv(x))), 2)
        return F.log_softmax(self.fc(torch.flatten(x, 1)), dim=1)


model = Net()
for parameter in model.parameters():
    parameter.data = torch.FloatTensor(random.normal(0, 0.3, parameter.size()))
model = model.to(device)
loader = DataLoader(Images(20), batch_size=8, num_workers=2)
optimizer = optim.Adadelta(model.parameters(), lr=1.0)
scheduler = StepLR(optimizer, step_size=1, gamma=0.7)
results = []
for _ in range(2):
    model.train()
    for data, target in loader:
        data, target = data.to(device), target.to(device)
        optimizer.zero_grad()
        loss = F.nll_loss(model(data), target)
        loss.backward()
        optimizer.step()
        results.append(loss.item())
    scheduler.step()

state = {f"module.{key}": value for key, value in model.state_dict().items()}
torch.save({"model": state, "random": torch.get_rng_state()}, "model.pt")
checkpoint = torch.load("model.pt", map_location=device, weights_only=True)
consume_prefix_in_state_dict_if_present(checkpoint["model"], "module.")
torch.set_rng_state(checkpoint["random"].cpu())
model = Net().to(device)
model.load_state_dict(checkpoint["model"])
model.eval()
with torch.no_grad():
    for data, target in loader:
        prediction = model(data.to(device)).argmax(dim=1, keepdim=True)
        right = prediction.eq(target.to(device).view_as(prediction))
        results.append(right.type(torch.FloatTensor).sum().item() / len(loader.dataset))
