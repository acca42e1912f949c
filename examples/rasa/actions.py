from steerer import Steerer
from steerer.adapters.rasa import SteerAction


class ActionChat(SteerAction):
    fallback = "utter_default"

    def name(self):
        return "action_chat"

    def make_steerer(self):
        return Steerer(
            "onnx:HuggingFaceTB/SmolLM2-360M-Instruct", emotion="joy", options={"max_tokens": 48}
        )
