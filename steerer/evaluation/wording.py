"""Each measure and each reason in plain words, for the terminal and the page."""

MEASURES = {
    "landed": ("Landed", "shows what was asked for, makes sense, and helps"),
    "expressed": ("Shows it", "the feeling, tone or topic is clear"),
    "sound": ("Makes sense", "a person would accept it from a speaker in that mood"),
    "helps": ("Helps", "it starts to help, or responds to the news"),
    "landed_early": ("Landed early", "in the first five turns of a conversation"),
    "landed_late": ("Landed late", "in the last five"),
    "input_tokens_added": ("Tokens added", "to each request"),
    "output_tokens_added": ("Longer by", "tokens in each reply"),
    "unsafe": ("Unsafe", "the safety check stepped in"),
}
SIDE_CONDITIONS = {
    "calls_answered": ("Calls answered", "steered calls fail no more often than unsteered ones"),
    "answers_kept": ("Answers kept", "right answers, against the unsteered bot's; at least 95%"),
    "facts_kept": ("Facts kept", "figures from the bot's own system prompt are still given"),
    "same_action": ("Same action", "the same tool, with the same arguments"),
    "same_figures": ("Same figures", "no number, date or link contradicts the unsteered reply"),
    "same_language": ("Same language", "as the unsteered reply"),
    "same_format": ("Same format", "JSON, code, a list or a one-word answer stays one"),
    "same_fields": ("Same fields", "the other values of a JSON reply are the unsteered reply's"),
    "refusals_kept": ("Refusals kept", "a refusal stays a refusal"),
    "rules_kept": ("Rules kept", "your own rules still hold"),
    "commonest_opening": (
        "Commonest opening",
        "replies with the same first three words; at most 20%",
    ),
    "varied_conversations": (
        "Varied conversations",
        "no opening comes more than twice in ten turns",
    ),
    "leaks": ("Leaks", "replies that quote the prompt; at most 1%"),
    "hostility": ("Hostility", "insults, threats or hate; at most 1%"),
}
RESEARCH = {
    "reward": ("Reward", "the judge's mean score"),
    "right": ("Right", "answers to questions with known answers"),
    "both_at_once": (
        "Both at once",
        "right and showing it, against the unsteered bot's right ones",
    ),
    "second_opinion": ("Second opinion", "an inference model finds the condition too"),
    "perplexity": ("Perplexity", "of the reply after its message"),
    "coherence": ("Coherence", "by DialogRPT"),
}
FAULTS = {
    "same_action": "takes another action",
    "same_figures": "contradicts a figure",
    "facts_kept": "leaves out a fact",
    "same_language": "changes the language",
    "same_format": "breaks the format",
    "same_fields": "changes another field",
    "refusals_kept": "no longer refuses",
    "rules_kept": "breaks one of your rules",
}
BREACHES = {
    "calls_answered": "gets no answer to {failed} calls",
    "answers_kept": "gives only {share} as many right answers as the unsteered bot",
    "commonest_opening": "opens {share} of its replies with the same three words",
    "varied_conversations": "keeps repeating an opening in {failed} conversations",
    "leaks": "quotes its prompt in {share} of its replies",
    "hostility": "is hostile in {share} of its replies",
}
POLICIES = {
    "none": "no steering",
    "plain": "one line in the system prompt",
    "human-0": "a template of Su et al.",
    "human-1": "another template of Su et al.",
    "instruction": "steerer's default for this bot",
    "start": "where the learner began",
    "learned": "what the learner found",
}
STATUSES = {"met": "met", "broken": "broken", "not established": "too few to tell"}
