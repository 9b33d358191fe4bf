"""A recurrent model of words with tied weights, trained in stretches, and then writing."""

import math

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

random = np.random.default_rng(0)


class Model(nn.Module):
    def __init__(self, words, width):
        super().__init__()
        self.encoder = nn.Embedding(words, width)
        self.rnn = nn.LSTM(width, width, 2)
        self.decoder = nn.Linear(width, words)
        self.decoder.weight = self.encoder.weight

    def forward(self, input, hidden):
        output, hidden = self.rnn(self.encoder(input), hidden)
        return F.log_softmax(self.decoder(output).view(-1, self.decoder.out_features), 1), hidden

    def init_hidden(self, batch):
        weight = next(self.parameters())
        return tuple(weight.new_zeros(2, batch, self.rnn.hidden_size) for _ in range(2))


def repackage(h):
    return h.detach() if isinstance(h, torch.Tensor) else tuple(repackage(v) for v in h)


ids = torch.LongTensor(random.integers(0, 11, 50).tolist())
assert isinstance(ids, torch.LongTensor) and ids.type() == "torch.LongTensor"
data = ids.narrow(0, 0, 48).view(4, -1).t().contiguous()
model = Model(11, 6)
with torch.no_grad():
    for _, parameter in sorted(model.named_parameters()):
        parameter.copy_(torch.as_tensor(random.normal(0, 0.5, parameter.shape)))
model.rnn.flatten_parameters()
optimizer = torch.optim.Adagrad(model.parameters(), lr=0.1)
hidden = model.init_hidden(4)
results = []
for i in range(0, data.size(0) - 1, 5):
    length = min(5, len(data) - 1 - i)
    model.zero_grad()
    output, hidden = model(data[i : i + length], repackage(hidden))
    loss = nn.NLLLoss()(output, data[i + 1 : i + 1 + length].view(-1))
    loss.backward()
    results += [math.exp(loss.item()), float(nn.utils.clip_grad_norm_(model.parameters(), 0.25))]
    optimizer.step()

word, hidden = torch.zeros((1, 1), dtype=torch.long), model.init_hidden(1)
with torch.inference_mode():
    for _ in range(4):
        output, hidden = model(word, hidden)
        weight, index = output.squeeze().div(0.7).exp().cpu().topk(1)
        word = index.view(1, 1).to(ids.device)
        results += [weight.item(), index[0].item()]
