"""Game characters on one local server, with moods that change each turn.

Set OPENAI_MODEL and OPENAI_BASE_URL, such as http://127.0.0.1:11434/v1 for Ollama.
"""

import os

from steerer import Steerer

bot = Steerer(f"openai:{os.environ['OPENAI_MODEL']}", options={"max_tokens": 80})
talks = {
    "Brann": [{"role": "system", "content": "You are Brann, who guards the north gate."}],
    "Mira": [{"role": "system", "content": "You are Mira, who keeps the inn."}],
}

for name, line, mood in [
    ("Brann", "Open the gate.", "annoyance"),
    ("Brann", "The dragon is right behind me.", "fear"),
    ("Mira", "The dragon is gone. Soup for everyone!", "joy"),
]:
    talks[name].append({"role": "user", "content": line})
    reply = bot.chat(talks[name], emotion=mood)
    talks[name].append({"role": "assistant", "content": reply.text})
    print(f"You: {line}\n{name} ({mood}): {reply}")
