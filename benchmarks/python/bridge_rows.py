"""What is timed through the bridge: tiny ops, and transformers' models with random weights."""

from typing import Any

import cpu_rows
from rows import Bench, Row, Step


def build(b: Bench, model: str, config: str, **settings: Any) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    b.t.manual_seed(0)
    return getattr(transformers, model)(getattr(transformers, config)(**settings)).to(b.device)


def gpt2(b: Bench) -> Step:
    model = build(b, "GPT2LMHeadModel", "GPT2Config").eval()
    prompt = b.indices(16, 50000).view(1, 16)
    settings = {"output_logits": True, "return_dict_in_generate": True, "do_sample": False}
    return lambda: model.generate(prompt, max_new_tokens=16, **settings).logits[-1]


def bert(b: Bench) -> Step:
    # Without dropout, so that the two sides' results can be compared.
    settings = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    model = build(b, "BertForSequenceClassification", "BertConfig", **settings)
    optimizer = b.t.optim.AdamW(model.parameters(), lr=2e-5, fused=True)
    tokens, labels = b.indices(4 * 128, 30000).view(4, 128), b.indices(4, 2)

    def step() -> Any:
        optimizer.zero_grad()
        loss = model(tokens, labels=labels).loss
        loss.backward()
        optimizer.step()
        return loss, model.classifier.weight.grad

    return step


def classifier(family: str, batch: int) -> Row:
    def make(b: Bench) -> Step:
        model = build(b, f"{family}ForImageClassification", f"{family}Config", num_labels=1000)
        images = b.values(batch, 3, 224, 224)
        model.eval()
        b.mode = b.t.inference_mode
        return lambda: model(images).logits

    name = {"ViT": "ViT-B/16", "ResNet": "ResNet-50"}[family]
    return Row("models", f"{name}, {batch} images", "float32", make)


ROWS = [
    *(row for row in cpu_rows.ROWS if row.group == "overhead"),
    Row("models", "GPT-2, generating 16 tokens", "float32", gpt2),
    Row("models", "BERT, a fine-tuning step on 4 x 128", "float32", bert),
    classifier("ViT", 4),
    classifier("ResNet", 4),
]
