import torch
import transformers

torch.manual_seed(0)
config = transformers.BertConfig(vocab_size=30, hidden_size=16, num_hidden_layers=2, num_attention_heads=2,
                                 intermediate_size=24, max_position_embeddings=12, num_labels=2)
model = transformers.BertForSequenceClassification(config).train()
model.bert.embeddings.requires_grad_(False)
trainable = [p for p in model.parameters() if p.requires_grad]
opt = torch.optim.AdamW([{"params": [p for p in trainable if p.ndim > 1]},
                         {"params": [p for p in trainable if p.ndim == 1], "weight_decay": 0.0}], lr=0.003)
for tokens in torch.randint(1, 30, (8, 6, 8)):
    mask = (torch.arange(8) < torch.randint(3, 9, (6, 1))).long()
    loss = model(input_ids=tokens * mask, attention_mask=mask, labels=tokens[:, 0] % 2).loss
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
