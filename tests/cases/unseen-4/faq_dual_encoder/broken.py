import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)

class Retriever(nn.Module):
    def __init__(self):
        super().__init__()
        self.question = nn.Sequential(nn.EmbeddingBag(40, 12), nn.Linear(12, 8))
        self.answer = nn.Sequential(nn.EmbeddingBag(40, 12), nn.Linear(12, 8))

    def embed_questions(self, tokens):
        return F.normalize(self.question(tokens), dim=-1)

    @torch.no_grad()
    def embed_answers(self, tokens):
        return F.normalize(self.answer(tokens), dim=-1)

    def forward(self, questions, answers):
        return 10 * self.embed_questions(questions) @ self.embed_answers(answers).T

questions = torch.randint(40, (16, 5))
answers = torch.randint(40, (16, 9))
match = torch.arange(16)
model = Retriever()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(10):
    loss = F.cross_entropy(model(questions, answers), match)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())

with torch.no_grad():
    index = model.embed_answers(answers)
    print((model.embed_questions(questions) @ index.T).argmax(1).tolist())
