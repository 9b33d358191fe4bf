"""Learning the values of actions from a replayed batch, with a target network that lags."""

import copy
from collections import namedtuple

import numpy as np
import torch
from torch import nn, optim

random = np.random.default_rng(0)
Transition = namedtuple("Transition", ("state", "action", "next_state", "reward"))

policy = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
policy.load_state_dict(
    {key: torch.tensor(random.normal(size=x.shape)) for key, x in policy.state_dict().items()}
)
target = copy.deepcopy(policy).requires_grad_(False)
optimizer = optim.AdamW(policy.parameters(), lr=1e-2, amsgrad=True)


def observation():
    return torch.tensor(random.normal(size=4), dtype=torch.float32).unsqueeze(0)


memory, results = [], []
for step in range(8):
    state = observation()
    with torch.no_grad():
        action = policy(state).max(1).indices.view(1, 1)
    following = None if step % 3 == 2 else observation()
    memory.append(Transition(state, action, following, torch.tensor([float(action.item())])))
    if len(memory) < 4:
        continue
    batch = Transition(*zip(*memory[-4:], strict=True))
    goes_on = torch.tensor(tuple(s is not None for s in batch.next_state), dtype=torch.bool)
    values = policy(torch.cat(batch.state)).gather(1, torch.cat(batch.action))
    later = torch.zeros(4)
    later[goes_on] = target(torch.cat([s for s in batch.next_state if s is not None])).max(1)[0]
    loss = nn.SmoothL1Loss()(values, (later * 0.99 + torch.cat(batch.reward)).unsqueeze(1))
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_value_(policy.parameters(), 1)
    optimizer.step()
    lagging = target.state_dict()
    for key, value in policy.state_dict().items():
        lagging[key] = value * 0.1 + lagging[key] * 0.9
    target.load_state_dict(lagging)
    results.append(loss.item())

means = torch.tensor(results).unfold(0, 2, 1).mean(1).view(-1)
results += torch.cat((torch.zeros(1), means)).cpu().numpy().tolist()
