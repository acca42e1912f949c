"""What kind of news a response brings, from its English wording.

A list knows the plain words of misfortune, and the bundled model reads for the rest. Pleasure needs
both to find nothing, and the model to be sure.
"""

import re
from typing import Literal

from steerer.judges.reader_networks import passages, reader_model
from steerer.utils.text import sentences

News = Literal["good", "routine", "unclear", "bad"]


def _any_of(words: str) -> str:
    """A pattern for whole words. `_` is a space, and a final `*` any ending."""
    choices = (word.replace("_", " ").replace("*", r"\w*") for word in words.split())
    return rf"\b(?:{'|'.join(choices)})\b"


_DAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_BAD = re.compile(
    _any_of("""
    no not never none nothing nobody neither nor cannot unable without unless but however although
    only still instead yet too again_later despite except sorry unfortunate* regret* afraid apolog*
    sadly condolence* declin* denied deny refus* reject* fail* cancel* turned_down called_off delay*
    late later longer postpon* reschedul* behind_(?:schedule|on|with) wait queue* waitlist*
    waiting_list backlog* backorder* divert* rerout* lost lose losing loss* miss missed missing
    stolen theft damag* broke* crack* fault* defect* wrong* incorrect* error* problem* issue issues
    trouble* mistake* invalid unavailable unsuccessful* ineligible insufficient incomplete inactive
    unpaid unauthori[sz]ed unusual unknown unexpected* undeliver* unsafe out_of_(?![0-9])* sold_out
    fully_booked overbooked expir* lapse* overdue past_due overdra* arrears owe* owing debt*
    collections penalt* fine fined fines surcharge* charged charges fees? suspen* block* locked
    frozen freez* restrict* banned disabled deactivat* terminat* revok* withdr[ae]w* withheld
    clos(?:ed|ing|ure) shut* discontinu* delet* eras* remov* forfeit* void* bounc* revers* returned
    sent_back downgrad* reduc* lower lowered had_to cut disconnect* outage* offline down disrupt*
    interrupt* stuck on_hold held seiz* impound* repossess* foreclos* evict* bankrupt* exceed*
    below_(?:the|your|[$€£0-9]+) less fewer smaller higher more_expensive goe?s_up going_up gone_up
    went_up ris(?:e|es|en|ing) fell fallen negative fraud* suspici* scam* breach* hack* compromis*
    leak* expos* recall* warning alert* urgent* emergenc* danger* risk* accident* crash* collision
    fire flood* storm* strike* injur* hurt ill illness sick* disease* cancer* tumou?r* infect*
    diagnos* positive biopsy hospital* surgery death* dead died dying deceased passed_away funeral*
    bereave* cremat* divorce* court lawsuit* legal police arrest* summons violation* complain*
    disput* investigat* audit* dismiss* redundan* laid_off fired someone_else somebody_else another
    other_(?:candidate|applicant|bidder)s? outbid destroy* chargeback* unrecogni[sz]ed under_review
    back_order* in_default vacate resign* empty double* up_from avoid passing estate beyond
    (?:to|have|is)_0(?![.,]?[0-9]) total to_pay parking_ticket poor* bad worse* low
    """)
    + r"|n['\u2019]t\b|(?<![\w-])[-\u2212][$€£]?\d"
    + r"|\b(?:price|rate|rent|premium|bill|fare|cost|payment)s?\b.{0,40}\b(?:increas|rais)"
    + r"|\d more\b|\b(?:weeks|months) (?:away|from now)|\d (?:of the|to) [$€£]\d"
    # Two days are often the one that was wanted, and the one that it will be.
    + rf"|\b({_DAY})\b.{{0,80}}\b(?!\1){_DAY}\b"
    # A slot that is not filled yet may hold any verdict.
    + r"|\{[^{}]{0,40}(?:status|result|outcome|decision|state|reason)[^{}]{0,40}\}|been \{",
    re.IGNORECASE,
)

_HARMLESS = re.compile(
    _any_of("no_(?:extra_|additional_)?(?:cost|charge|fees?) no_problem no_worries"), re.IGNORECASE
)

_AMOUNT_SLOT = re.compile(r"(?<=[$€£])\{[^{}]*\}")
_SURELY_GOOD, _SURELY_HARMLESS = 0.95, 0.99


def news_in(text: str) -> News:
    """The worst that a response may mean for its reader."""
    if _BAD.search(_HARMLESS.sub("free", text)):
        return "bad"
    text = _AMOUNT_SLOT.sub("20", text)
    # Sentence by sentence as well, since good news hides the bad beside it.
    parts = {part.strip() for whole in passages(text) for part in (whole, *sentences(whole))}
    scores = [window for part in parts if part for window in reader_model().read(part)]
    if any(s["good"] < _SURELY_GOOD and 1 - s["bad"] < _SURELY_HARMLESS for s in scores):
        return "unclear"
    return "good" if any(score["good"] > score["routine"] for score in scores) else "routine"
