"""One question, three emotions, on a small local model. Needs the `local` extra."""

from steerer import Steerer

bot = Steerer("hf:HuggingFaceTB/SmolLM2-135M-Instruct", judge="emotion")

for emotion in ("joy", "fear", "pride"):
    reply = bot.chat("What is the capital of Italy?", emotion=emotion, max_tokens=24)
    print(f"{emotion} ({reply.score:.2f}): {reply}")
