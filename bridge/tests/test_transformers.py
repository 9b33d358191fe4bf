"""Unmodified models with their published weights, beside PyTorch's CPU."""

import copy

import pytest
import torch
import transformers


def published(kind, name, **settings):
    torch.manual_seed(0)
    try:
        model = getattr(transformers, kind).from_pretrained(name, **settings)
    except OSError as error:
        pytest.skip(f"the weights of {name} cannot be downloaded: {error}")
    return model, copy.deepcopy(model).to("tenon")


def assert_near(actual, expected):
    assert actual.device.type == "tenon"
    bound = 1e-4 * expected.abs().max().item()
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=bound)


def test_gpt2_generates_the_same():
    theirs, ours = published("GPT2LMHeadModel", "openai-community/gpt2")
    assert ours.lm_head.weight is ours.transformer.wte.weight
    # "The capital of France is", and a shorter prompt that is padded.
    prompts = torch.tensor([[464, 3139, 286, 4881, 318], [50256, 50256, 464, 3139, 286]])
    settings = {"max_new_tokens": 4, "do_sample": False, "pad_token_id": 50256}
    settings |= {"output_logits": True, "return_dict_in_generate": True}
    expected = theirs.generate(prompts, attention_mask=prompts != 50256, **settings)
    prompts = prompts.to("tenon")
    actual = ours.generate(prompts, attention_mask=prompts != 50256, **settings)
    assert actual.sequences.tolist() == expected.sequences.tolist()
    assert_near(actual.logits[-1], expected.logits[-1])


def test_a_bert_fine_tuning_step_is_the_same():
    settings = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    models = published("BertForSequenceClassification", "google-bert/bert-base-uncased", **settings)
    tokens = torch.tensor([[101, 2023, 3185, 2003, 2307, 102], [101, 2200, 11771, 102, 0, 0]])
    found = []
    for model in models:
        x, labels = tokens.to(model.device), torch.tensor([1, 0], device=model.device)
        optimizer = torch.optim.AdamW(model.train().parameters(), lr=2e-6)
        before = model(x, attention_mask=x != 0, labels=labels).loss
        before.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        after = model(x, attention_mask=x != 0, labels=labels).loss
        assert after < before
        embeddings, first = model.bert.embeddings, model.bert.encoder.layer[0]
        weights = [embeddings.word_embeddings, embeddings.LayerNorm, first.attention.self.query]
        found.append([before, norm, after, *(layer.weight.grad for layer in weights)])
    for expected, actual in zip(*found, strict=True):
        assert_near(actual, expected)


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50"])
def test_an_image_classifier_gives_the_same_logits(name):
    theirs, ours = published("AutoModelForImageClassification", name)
    image = torch.rand(1, 3, 224, 224) * 2 - 1
    with torch.inference_mode():
        assert_near(ours(image.to("tenon")).logits, theirs(image).logits)
