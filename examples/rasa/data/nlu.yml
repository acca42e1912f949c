version: "3.1"

nlu:
  - intent: greet
    examples: |
      - hi
      - hello
      - hello there
      - hey
      - good morning
  - intent: track_order
    examples: |
      - where is my order?
      - track my order
      - has my parcel shipped?
      - when will my order arrive?
      - order status
  - intent: ask_refund
    examples: |
      - what about my refund?
      - was my refund approved?
      - refund status
      - do I get my money back?
      - any news on the refund
  - intent: ask_terms
    examples: |
      - what are your return terms?
      - how long do I have to return it?
      - return policy
      - can I return things?
      - terms for returns
  - intent: chitchat
    examples: |
      - I got the job!
      - I just adopted a puppy
      - I went hiking last weekend
      - my sister is getting married
      - tell me something nice
