import torch
from torch import nn

# only on a GPU: the error is cuDNN's
torch.manual_seed(0)
model = nn.ModuleDict({"words": nn.Embedding(20, 8), "lstm": nn.LSTM(8, 8), "tags": nn.Linear(8, 3)})
model.eval()  # expect: rnn-in-eval-mode
vectors = model["words"](torch.randint(20, (5, 1)))
states, _ = model["lstm"](vectors)
score = model["tags"](states)[-1].max()
model.train()
(saliency,) = torch.autograd.grad(score, vectors)
