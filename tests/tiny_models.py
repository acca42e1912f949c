"""Tiny models with random weights, built from the configs of the families that we support."""

import torch
import transformers
from scripted import SMALL


def gpt2_tokenizer():
    return transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")


def dialogpt(positions=64):
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16, n_positions=positions)
    tokenizer = gpt2_tokenizer()
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
    return transformers.GPT2LMHeadModel(config).eval(), tokenizer


def blenderbot():
    torch.manual_seed(0)
    tokenizer = gpt2_tokenizer()
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = transformers.BlenderbotConfig(
        vocab_size=len(tokenizer),
        d_model=16,
        max_position_embeddings=128,
        **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sizes.items()},
    )
    return transformers.BlenderbotForConditionalGeneration(config).eval(), tokenizer


def llama(**changes):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 32}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.AutoConfig.from_pretrained(SMALL, **sizes | heads | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype="float32")
    return model.eval(), transformers.AutoTokenizer.from_pretrained(SMALL)
