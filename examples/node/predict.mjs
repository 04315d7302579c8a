// Prints an ONNX export's answer for a text, or for a pair of texts, as JSON:
//
//   npm ci
//   node predict.mjs exports/onnx/1 "送餐太慢了"
//
// onnxruntime-web is WebAssembly, so it needs no download beyond npm's. onnxruntime-node has the
// same API and native kernels.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { InferenceSession, Tensor } from "onnxruntime-web";
import { Tokenizer } from "tokenizers";

const [folder, text, textB] = process.argv.slice(2);
if (text === undefined) {
  console.error("Usage: node predict.mjs EXPORT_DIR/VERSION TEXT [SECOND_TEXT]");
  process.exit(2);
}

// tokenizer.json cleans, lower-cases, truncates and adds the special tokens.
const tokenizer = Tokenizer.fromFile(join(folder, "tokenizer.json"));
const session = await InferenceSession.create(readFileSync(join(folder, "model.onnx")));
const described = readFileSync(join(folder, "assets.extra", "export.json"), "utf8");
const { labels, problem_type } = JSON.parse(described);
if (problem_type !== "single_label") throw new Error(`This example cannot decode ${problem_type}.`);

const hasTokens = async (text) => (await tokenizer.encode(text)).getSpecialTokensMask().includes(0);
const batchOfOne = (row) => new Tensor("int64", BigInt64Array.from(row, BigInt), [1, row.length]);

async function predict(text, textB = "") {
  // The model would answer even for "" or "<br>", and the answer would mean nothing.
  if (!(await hasTokens(text))) return { label: null, confidence: null };
  // As in training, an empty second text makes no pair.
  const encoding = await tokenizer.encode(text, (await hasTokens(textB)) ? textB : null);
  const { probabilities } = await session.run({
    input_ids: batchOfOne(encoding.getIds()),
    input_mask: batchOfOne(encoding.getAttentionMask()),
    segment_ids: batchOfOne(encoding.getTypeIds()),
  });
  const confidence = Math.max(...probabilities.data);
  return { label: labels[probabilities.data.indexOf(confidence)], confidence };
}

console.log(JSON.stringify(await predict(text, textB)));
