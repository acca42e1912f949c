version: "3.1"

rules:
  - rule: Greet
    steps:
      - intent: greet
      - action: utter_greet
  - rule: Track an order
    steps:
      - intent: track_order
      - action: utter_order
  - rule: Report on a refund
    steps:
      - intent: ask_refund
      - action: utter_refund
  - rule: State the terms
    steps:
      - intent: ask_terms
      - action: utter_terms
  - rule: Change this conversation's emotion
    steps:
      - intent: set_mood
      - action: utter_mood
  - rule: Make small talk
    steps:
      - intent: chitchat
      - action: action_chat
  - rule: Answer whatever was not understood
    steps:
      - intent: nlu_fallback
      - action: action_chat
