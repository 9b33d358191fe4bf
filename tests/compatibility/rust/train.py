"""Fits a small network on the default device, and prints the device and every loss."""

import json

import tenon
from tenon import nn

device = tenon.zeros(1).device
tenon.manual_seed(0)
x = tenon.randn(64, 8, device="cpu")
y = x @ tenon.randn(8, 2, device="cpu")
model = nn.Sequential(nn.Linear(8, 16, device="cpu"), nn.Tanh(), nn.Linear(16, 2, device="cpu"))
x, y, model = x.to(device), y.to(device), model.to(device)
optimizer = tenon.optim.Adam(model.parameters(), lr=0.05)
losses = []
for _ in range(30):
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps([str(device), losses]))
