"""Tiny models with random weights, built from the configs of the families that we support."""

import tokenizers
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


def few_words(folder, words="sun rain red blue @@"):
    """A DialoGPT that knows so few words that chance finds the right one."""
    known = ["<|endoftext|>", "?", "happy", "sad", *words.split()]
    inner = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(known)}, "?")
    )
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token=known[0])
    torch.manual_seed(0)
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 32, "n_positions": 128, "vocab_size": len(known)}
    config = transformers.GPT2Config(**sizes, initializer_range=0.1, bos_token_id=0, eos_token_id=0)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
