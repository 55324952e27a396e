import torch
from transformers import BertConfig, BertForSequenceClassification

torch.manual_seed(0)

config = BertConfig(
    vocab_size=30, hidden_size=16, num_hidden_layers=1, num_attention_heads=2,
    intermediate_size=24, max_position_embeddings=12, num_labels=2,
)
model = BertForSequenceClassification(config).train()
table = model.get_input_embeddings().weight
opt = torch.optim.AdamW(model.parameters(), lr=0.01)

for step in range(8):
    labels = torch.randint(2, (12,))
    tokens = torch.randint(1, 15, (12, 8)) + 15 * labels[:, None]
    opt.zero_grad()
    loss = model(tokens, labels=labels).loss
    loss.backward()

    original = table.data.clone()
    table.data.add_(0.02 * table.grad / (table.grad.norm() + 1e-12))
    model(tokens, labels=labels).loss.backward()
    table.data.copy_(original)

    opt.step()
    print(step, loss.item())
