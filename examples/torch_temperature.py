"""Learn a temperature from labels that only say whether the machine broke.

A machine breaks above 30 degrees, or above 20 if its cooling fails. The network never sees a
temperature, but the model of breaking turns its guess into the chance of each label.
It needs PyTorch.
"""

import torch

from skpsdd import WeightedModel
from skpsdd.torch import probability

torch.manual_seed(0)
machine = WeightedModel({"t": "normal(mu, 5)", "no_cool": "bernoulli(0.1)"}, {"mu": 20})
breaks = "(no_cool and t > 20) or t > 30"


def temperature(load_and_hour):
    return 18 + 14 * load_and_hour[:, 0] ** 2 + 4 * torch.sin(6.28 * load_and_hour[:, 1])


X = torch.rand(6000, 2)
t = temperature(X) + 5 * torch.randn(len(X))
broke = ((t > 30) | ((torch.rand(len(X)) < 0.1) & (t > 20))).float()

net = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
adam = torch.optim.Adam(net.parameters(), 0.03)


def guess(X):
    return 25 + 5 * net(4 * X - 2)[:, 0]


for _ in range(150):
    adam.zero_grad()
    chances = probability(machine, breaks, mu=guess(X))
    torch.nn.functional.binary_cross_entropy(chances, broke).backward()
    adam.step()

new = torch.rand(2000, 2)
error = (guess(new).detach() - temperature(new)).abs().mean()
spread = (temperature(new) - temperature(new).mean()).abs().mean()
print(f"The mean error on new rows is {error:.1f} degrees; that of a constant is {spread:.1f}.")
