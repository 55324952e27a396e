"""ViT with a frozen patch projection, a cosine schedule and validation."""
import torch
from transformers import ViTConfig, ViTForImageClassification

torch.manual_seed(0)
config = ViTConfig(image_size=8, patch_size=4, hidden_size=16, num_hidden_layers=2,
                   num_attention_heads=2, intermediate_size=32, num_labels=2)
model = ViTForImageClassification(config)
model.get_input_embeddings().requires_grad_(False)
opt = torch.optim.AdamW(model.parameters(), 2e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(opt, 8)
def batch():
    y = torch.randint(2, (8,))
    return {"pixel_values": torch.randn(8, 3, 8, 8) + y.view(-1, 1, 1, 1), "labels": y}
for step in range(8):
    loss = model.train()(**batch()).loss
    opt.zero_grad()
    loss.backward()
    opt.step()
    schedule.step()
    if step % 4 == 3:
        with torch.no_grad():
            val_loss = model.eval()(**batch()).loss.item()
print(loss.item(), val_loss)
