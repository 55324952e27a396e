"""Llama with gradient checkpointing and two-step accumulation."""
import torch
import torch.nn as nn
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
config = LlamaConfig(vocab_size=50, hidden_size=16, intermediate_size=32, num_hidden_layers=2,
                     num_attention_heads=2, num_key_value_heads=1, max_position_embeddings=16,
                     use_cache=False)
model = LlamaForCausalLM(config).train()
model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
opt = torch.optim.AdamW(model.parameters(), 3e-3)
for micro in range(16):
    ids = (torch.arange(8) + torch.randint(50, (2, 1))) % 50
    loss = model(input_ids=ids, labels=ids).loss / 2
    loss.backward()
    if micro % 2 == 1:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        opt.step()
        opt.zero_grad()
print(loss.item())
