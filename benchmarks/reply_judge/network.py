"""The reply judge's network, and its weights out of a saved judge."""

from itertools import islice

import onnx
import torch
import transformers

from steerer import EMOTIONS
from steerer.models.export_encoder import restore_encoder
from steerer.models.funnel import halved, through
from steerer.models.loading import load_model

BASE = "sentence-transformers/all-MiniLM-L6-v2"
BLOCKS = {6: (2, 2, 2), 4: (1, 1, 2)}
"""The layers in each block, for a whole encoder and a pruned one. Between blocks, tokens halve."""
SEPARATOR = 102


class Network(torch.nn.Module):
    """An encoder over message and reply. It gives one logit for each of `LABELS`."""

    def __init__(self):
        super().__init__()
        self.encoder = load_model(transformers.AutoModel, BASE, "cpu")
        self.encoder.embeddings.word_embeddings.requires_grad_(False)
        width = 2 * self.encoder.config.hidden_size
        self.dropout = torch.nn.Dropout(0.1)
        self.feelings = torch.nn.Linear(width, len(EMOTIONS))
        self.feelings.bias.data.fill_(-2)
        self.steps = torch.nn.Linear(width, 2)  # from "clearly" to "faintly" and to "strongly"
        self.marks = torch.nn.Linear(width, 3)

    def forward(self, input_ids, mask=None):
        return self.read(input_ids, mask)[0]

    def read(self, input_ids, mask=None):
        """The logits, and each block's states with their mask."""
        ends = (input_ids == SEPARATOR).long()
        in_reply = (ends.cumsum(1) - ends).clamp(max=1)
        states = self.encoder.embeddings(input_ids=input_ids, token_type_ids=in_reply)
        own = (in_reply if mask is None else in_reply * mask)[..., None].float()
        layers, blocks = iter(self.encoder.encoder.layer), []
        for size in BLOCKS[len(self.encoder.encoder.layer)]:
            if blocks:
                own, (states, mask) = halved(own, mask)[0], halved(states, mask)
            states = through(islice(layers, size), states, mask)
            blocks.append((states, mask))
        mean, peak = (states * own).sum(1) / own.sum(1), (states - 100 * (own == 0)).amax(1)
        pooled = self.dropout(torch.cat([mean, peak], 1))
        steps = torch.nn.functional.softplus(self.steps(pooled) + 1)
        return torch.cat([self.feelings(pooled), steps, self.marks(pooled)], 1), blocks


def loaded(folder):
    """A saved judge, pruned or not, out of int8."""
    network, path = Network(), folder / "model.onnx"
    products = sum(node.op_type == "MatMulInteger" for node in onnx.load(path).graph.node)
    del network.encoder.encoder.layer[products // 6 :]
    restore_encoder(network, path)
    return network
