import torch

torch.manual_seed(0)

def make_table(rows, rank):
    return torch.randn(rows, rank, requires_grad=True) * 0.3

users, movies = make_table(12, 3), make_table(9, 3)
ratings = torch.rand(12, 3) @ torch.rand(3, 9)
known = torch.rand(12, 9) < 0.7

for sweep in range(12):
    loss = (users @ movies.T - ratings)[known].square().mean()
    loss.backward()
    with torch.no_grad():
        for table in (users, movies):
            table -= 0.8 * table.grad
            table.grad = None
print(loss.item())
