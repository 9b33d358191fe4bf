"""A convolutional generator and its discriminator, trained against each other."""

import numpy as np
import torch
from torch import nn, optim

random = np.random.default_rng(0)
device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"


def weights_init(m):
    name = m.__class__.__name__
    if name.find("Conv") != -1:
        m.weight.data.copy_(torch.Tensor(random.normal(0, 0.2, m.weight.shape)))
    elif name.find("BatchNorm") != -1:
        nn.init.constant_(m.weight.data, 0.9)
        m.bias.data.fill_(0)


generator = nn.Sequential(
    nn.ConvTranspose2d(5, 4, 4, 1, 0, bias=False),
    nn.BatchNorm2d(4),
    nn.ReLU(True),
    nn.ConvTranspose2d(4, 1, 4, 2, 1, bias=False),
    nn.Tanh(),
).to(device)
critic = nn.Sequential(
    nn.Conv2d(1, 4, 4, 2, 1, bias=False),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(4, 1, 4, 1, 0, bias=False),
    nn.Sigmoid(),
).to(device)
generator.apply(weights_init)
critic.apply(weights_init)
criterion = nn.BCELoss()
of_critic = optim.RMSprop(critic.parameters(), lr=0.002)
of_generator = optim.Adam(generator.parameters(), lr=0.002, betas=(0.5, 0.999))
noise = torch.FloatTensor().to(device)
results = []
for size in (6, 6, 4):
    real = torch.tensor(random.uniform(-1, 1, (size, 1, 8, 8)), dtype=torch.float, device=device)
    label = torch.full((real.size(0),), 1.0, dtype=torch.float, device=device)
    critic.zero_grad()
    criterion(critic(real).view(-1), label).backward()
    noise.resize_(size, 5, 1, 1).copy_(torch.from_numpy(random.normal(size=(size, 5, 1, 1))))
    fake = generator(noise)
    output = critic(fake.detach()).view(-1)
    criterion(output, label.fill_(0)).backward()
    of_critic.step()
    generator.zero_grad()
    loss = criterion(critic(fake).view(-1), label.fill_(1))
    loss.backward()
    of_generator.step()
    results += [output.mean().item(), loss.item()]
