import torch
import torch.nn.functional as F
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)

config = GPT2Config(vocab_size=20, n_positions=8, n_embd=8, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=1, use_cache=False)
net = GPT2LMHeadModel(config).train()
net.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
opt = torch.optim.AdamW(net.parameters(), lr=0.01)
ids = torch.randint(20, (3, 6))
mask = torch.ones_like(ids)
mask[0, 4:] = 0
for step in range(8):
    loss = net(ids, attention_mask=mask, labels=ids.masked_fill(mask == 0, -100)).loss
    loss.backward()
    opt.step()
    opt.zero_grad()
