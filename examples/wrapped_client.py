"""Steer an existing OpenAI client, and change its mood from one call to the next.

Set OPENAI_API_KEY and OPENAI_MODEL, and OPENAI_BASE_URL for a server of your own.
"""

import os

from openai import OpenAI

from steerer.proxy import wrap

client = wrap(OpenAI())

for emotion in ("none", "joy", "nervousness"):
    print(f"{emotion}: ", end="")
    for chunk in client.chat.completions.create(
        model=os.environ["OPENAI_MODEL"],
        messages=[{"role": "user", "content": "I start my new job tomorrow."}],
        stream=True,
        extra_headers={"X-Steerer-Emotion": emotion},
    ):
        if chunk.choices:
            print(chunk.choices[0].delta.content or "", end="", flush=True)
    print()
