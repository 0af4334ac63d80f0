"""Writes a tiny model with random weights, and a little data for each fine-tuner, into a folder."""

import json
import sys
from pathlib import Path

import pandas
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

folder = Path(sys.argv[1])
vocabulary = {token: number for number, token in enumerate(["</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())])}
tokenizer = Tokenizer(models.BPE(vocabulary, []))
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
tokenizer.decoder = decoders.ByteLevel()
PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>", pad_token="</s>").save_pretrained(
    folder / "model"
)
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
LlamaForCausalLM(LlamaConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder / "model")

rows = [{"instruction": f"Double {number}.", "input": "", "output": str(2 * number)} for number in range(8)]
(folder / "data.json").write_text(json.dumps(rows))
(folder / "dataset_info.json").write_text(json.dumps({"tiny": {"file_name": "data.json"}}))
answer = {"responses": ["a"], "data_source": "nodes", "reward_model": {"ground_truth": "a"}}
pandas.DataFrame([answer]).to_parquet(folder / "answers.parquet")
