// Texts and labels reach the page only through textContent, so they stay text.

const WORDS = {
  en: {
    title: "Try the classifier",
    key: "API key",
    unlock: "Continue",
    text: "Text",
    textB: "Second text",
    classify: "Classify",
    explain: "Explain",
    review: "Needs review",
    reasons: "What drove the answer",
    supports: "for this label",
    opposes: "against it",
    confidence: (share) => `${share} confidence`,
    facts: (model) => `${model.labels.length} labels · reads up to ${model.max_seq_length} tokens`,
    empty: "Type a text first.",
    unreachable: "The service does not answer.",
    401: "That key is not right.",
    413: "That text is too long.",
    503: "The service is busy. Try again shortly.",
  },
  zh: {
    title: "试用文本分类",
    key: "API 密钥",
    unlock: "继续",
    text: "文本",
    textB: "第二段文本",
    classify: "分类",
    explain: "解释",
    review: "需人工复核",
    reasons: "判断依据",
    supports: "支持该标签",
    opposes: "反对该标签",
    confidence: (share) => `置信度 ${share}`,
    facts: (model) => `${model.labels.length} 个标签 · 最多读取 ${model.max_seq_length} 个词元`,
    empty: "请先输入文本。",
    unreachable: "无法连接到服务。",
    401: "密钥不正确。",
    413: "文本过长。",
    503: "服务繁忙，请稍后再试。",
  },
};
const MAX_BARS = 8;

const chinese = navigator.language.toLowerCase().startsWith("zh");
const words = chinese ? WORDS.zh : WORDS.en;
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function complain(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

// Gives the reply, or shows what went wrong and gives null. The key is never stored.
async function call(path, body) {
  const key = byId("key").value.trim();
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  complain("");
  try {
    const method = body ? "POST" : "GET";
    const response = await fetch(path, { method, headers, body: JSON.stringify(body) });
    const reply = await response.json();
    if (response.ok) return reply;
    const locked = response.status === 401;
    if (locked) byId("unlock").hidden = false;
    if (key || !locked) complain(words[response.status] ?? reply.error);
  } catch {
    complain(words.unreachable);
  }
  return null;
}

async function connect() {
  const model = await call("model");
  if (!model) return;
  byId("facts").textContent = `${words.facts(model)} · ${model.form}`;
  byId("unlock").hidden = true;
  byId("ask").hidden = false;
  byId("second").hidden = !model.pair;
  byId("explain").hidden = !model.can_explain;
  byId("text").focus();
}

function showPrediction({ sentiment, confidence, probabilities, needs_review }) {
  byId("label").textContent = sentiment;
  byId("confidence").textContent = words.confidence(percent(confidence));
  byId("review").hidden = !needs_review;
  const ranked = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const rows = ranked.slice(0, MAX_BARS).map(([label, share]) => {
    const [row, bar] = [element("li", ""), element("span", "bar")];
    bar.style.setProperty("--share", percent(share));
    row.append(element("span", "name", label), bar, element("span", "share", percent(share)));
    return row;
  });
  byId("bars").replaceChildren(...rows);
  byId("answer").hidden = false;
}

function showExplanation({ segments }) {
  const largest = segments.flat().reduce((most, span) => Math.max(most, Math.abs(span.score)), 0);
  const paragraphs = segments.map((spans) => {
    const paragraph = element("p", "");
    for (const { text, score } of spans) {
      const mark = element("span", score < 0 ? "opposes" : "supports", text);
      mark.style.setProperty("--strength", (0.65 * Math.abs(score)) / (largest || 1));
      mark.title = score.toFixed(3);
      paragraph.append(mark);
    }
    return paragraph;
  });
  byId("segments").replaceChildren(...paragraphs);
  byId("reasons").hidden = false;
}

async function ask(explain) {
  byId("answer").hidden = byId("reasons").hidden = true;
  const body = { text: byId("text").value };
  if (!body.text.trim()) return complain(words.empty);
  if (!byId("second").hidden) body.text_b = byId("text-b").value;
  byId("classify").disabled = byId("explain").disabled = true;
  const prediction = await call("predict", body);
  if (prediction) showPrediction(prediction);
  const explanation = prediction && explain && (await call("explain", body));
  if (explanation) showExplanation(explanation);
  byId("classify").disabled = byId("explain").disabled = false;
}

document.documentElement.lang = chinese ? "zh-Hans" : "en";
for (const node of document.querySelectorAll("[data-words]")) {
  node.textContent = words[node.dataset.words];
}
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  connect();
});
byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  ask(event.submitter === byId("explain"));
});
byId("ask").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("classify").click();
});
connect();
