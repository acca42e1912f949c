version: "3.1"

intents:
  - greet
  - track_order
  - ask_refund
  - ask_terms
  - chitchat
  - set_mood

entities:
  - mood

slots:
  order_id:
    type: text
    initial_value: A-48213
    influence_conversation: false
    mappings:
      - type: custom
  steerer_emotion:
    type: text
    influence_conversation: false
    mappings:
      - type: from_entity
        entity: mood

actions:
  - action_chat

responses:
  utter_greet:
    - text: Hello! How can I help you today?
      buttons:
        - title: Track my order
          payload: /track_order
        - title: Be grateful
          payload: /set_mood{"mood":"gratitude"}
  utter_order:
    - text: Your order {order_id} has shipped and will arrive on Tuesday.
      image: https://example.com/map/{order_id}.png
      custom:
        order: "{order_id}"
  utter_refund:
    - text: Your refund of $42.10 was not approved.
  utter_terms:
    - text: Returns are accepted within 30 days of delivery.
      metadata:
        reword: false
  utter_mood:
    - text: Your preference has been saved.
  utter_default:
    - text: I can help with orders, refunds and returns.
