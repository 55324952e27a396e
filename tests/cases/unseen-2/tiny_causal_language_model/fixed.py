import torch
import transformers
from torch import nn

torch.manual_seed(0)
config = transformers.GPT2Config(vocab_size=30, n_positions=12, n_embd=16, n_layer=2, n_head=2,
                                 bos_token_id=0, eos_token_id=0, use_cache=False)
model = transformers.GPT2LMHeadModel(config).train()
model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
opt = torch.optim.AdamW(model.parameters(), lr=0.005)
schedule = torch.optim.lr_scheduler.LambdaLR(opt, lambda step: min(1.0, step / 3))
for tokens in torch.randint(1, 30, (8, 4, 8)):
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    opt.step()
    schedule.step()
    model.zero_grad()
print(loss.item())
