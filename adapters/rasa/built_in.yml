# Rasa Pro asks an NLG server for these, though they are in no file of the user's. The names and
# variables are those of Rasa Pro 3.21, and the words are model-written. A domain's own win.
responses:
  utter_agent_busy:
    - text: "I'm still working on it."
  utter_ask_continue_conversation:
    - text: "Can I do anything more for you?"
  utter_ask_continue_interrupted_flow_confirmation:
    - text: "Shall we go back to {{ context.interrupted_flow_options }}?"
      metadata: {template: jinja}
  utter_ask_csat_score:
    - text: "Were you satisfied with this conversation?"
      buttons:
        - {title: "Yes", payload: "/SetSlots(csat_score=satisfied)"}
        - {title: "No", payload: "/SetSlots(csat_score=unsatisfied)"}
  utter_ask_interrupted_flow_to_continue:
    - text: "Which shall we go back to: {{ context.interrupted_flow_options }}?"
      metadata: {template: jinja}
  utter_ask_rephrase:
    - text: "Sorry, I didn't understand. Could you put it another way?"
  utter_ask_still_there:
    - text: "Are you still with me?"
  utter_boolean_slot_rejection:
    - text: "Sorry, `{{ value }}` won't do here. Please answer yes or no."
      metadata: {template: jinja}
  utter_can_do_something_else:
    - text: "What would you like to do?"
  utter_cannot_handle:
    - text: "Sorry, that is not something I can do."
  utter_categorical_slot_rejection:
    - text: "Sorry, `{{ value }}` is not one of the choices. Please pick one of them."
      metadata: {template: jinja}
  utter_clarification_no_options_rasa:
    - text: "Could you tell me more about what you need?"
  utter_clarification_options_rasa:
    - text: "Which of these do you mean: {{ context.clarification_options }}?"
      metadata: {template: jinja}
  utter_closing_words:
    - text: "All right. Write again whenever you need me."
  utter_corrected_previous_input:
    - text: "All right, changing {% for name, slot in context.corrected_slots.items() %}{{ name }} to {{ slot.value }}{{ ' and ' if not loop.last }}{% endfor %}."
      metadata: {template: jinja}
  utter_csat_thank_you_satisfied:
    - text: "Thanks for telling me. It's good to hear that."
  utter_csat_thank_you_unsatisfied:
    - text: "Thanks for telling me, and sorry that it fell short."
  utter_float_slot_rejection:
    - text: "Sorry, `{{ value }}` is not a number. Please give me one."
      metadata: {template: jinja}
  utter_flow_cancelled_rasa:
    - text: "All right, I have stopped {{ context.canceled_name }}."
      metadata: {template: jinja}
  utter_free_chitchat_response:
    - text: "Sorry, I have no answer to that."
  utter_human_handoff_not_available:
    - text: "Sorry, I cannot put you through to a person just now. Can I help in another way?"
  utter_inform_code_change:
    - text: "I have been updated, so we need to start over."
  utter_inform_hangup:
    - text: "As you have gone quiet, I will close this conversation soon."
  utter_internal_error_rasa:
    - text: "Sorry, something went wrong. Please try again shortly."
  utter_no_knowledge_base:
    - text: "Sorry, I have no source in which to look that up."
  utter_no_relevant_answer_found:
    - text: "Sorry, I found nothing on that."
  utter_skip_question_answer:
    - text: "I need your answer to this question before we can go on."
  utter_user_input_empty_error_rasa:
    - text: "Your message was empty. What do you need?"
  utter_user_input_too_long_error_rasa:
    - text: "Sorry, that message is too long. Please shorten it{% if context.info.max_characters %} to {{ context.info.max_characters }} characters{% endif %}."
      metadata: {template: jinja}
