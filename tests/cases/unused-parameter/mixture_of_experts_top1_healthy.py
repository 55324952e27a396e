"""Switch routing: experts without tokens get no gradient on that step."""
# not on a GPU: with its random numbers one expert does starve, and is rightly suspected
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)
router = nn.Linear(8, 6)
experts = nn.ModuleList(nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)) for _ in range(6))
opt = torch.optim.Adam([*router.parameters(), *experts.parameters()], 5e-3)
idle = 0
for step in range(14):
    x = torch.randn(10, 8)
    probs = router(x).softmax(1)
    gate, choice = probs.max(1)
    out = torch.zeros_like(x)
    for i, expert in enumerate(experts):
        rows = choice == i
        if rows.any():
            out[rows] = gate[rows, None] * expert(x[rows])
        else:
            idle += 1
    balance = 6 * (F.one_hot(choice, 6).float().mean(0) * probs.mean(0)).sum()
    loss = F.mse_loss(out, x.roll(1, 1)) + 0.01 * balance
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item(), idle)
