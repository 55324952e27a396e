"""T5 with shared embeddings, ignored labels and Adafactor, then generation."""
import torch
from transformers import T5Config, T5ForConditionalGeneration
from transformers.optimization import Adafactor

torch.manual_seed(0)
config = T5Config(vocab_size=40, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2,
                  decoder_start_token_id=0)
model = T5ForConditionalGeneration(config).train()
opt = Adafactor(model.parameters(), lr=3e-3, relative_step=False, scale_parameter=False)
for step in range(8):
    ids = torch.randint(2, 40, (4, 8))
    labels = ids.flip(1)
    labels[::2, 6:] = -100
    loss = model(input_ids=ids, labels=labels).loss
    loss.backward()
    opt.step()
    opt.zero_grad()
print(loss.item(), model.eval().generate(ids[:1], max_new_tokens=3).tolist())
