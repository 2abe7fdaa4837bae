// A picture of an architecture, from its text.

function shape(parent, tag, attributes, text) {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return element;
}

const label = (svg, x, y, text, more) => shape(svg, "text", { x, y, "font-size": 11, "text-anchor": "middle", fill: "#1c2430", ...more }, text);

function drawStages(svg, { ks, e, d, r, w }) {
  const fills = { 3: "#cfe0f5", 5: "#8db6e6", 7: "#f3c58b" };
  label(svg, 170, 12, `${r} px, width ${w.toFixed(1)}; kernel (colour) and expansion (length)`);
  d.forEach((depth, stage) => {
    const y = 22 + 26 * stage;
    label(svg, 0, y + 15, `stage ${stage + 1}`, { "text-anchor": "start" });
    for (let layer = 4 * stage, x = 50; layer < 4 * stage + depth; layer++) {
      const length = 22 + 8 * e[layer];
      shape(svg, "rect", { x, y, width: length, height: 22, rx: 3, fill: fills[ks[layer]] });
      label(svg, x + length / 2, y + 15, `k${ks[layer]} e${e[layer]}`);
      x += length + 2;
    }
  });
  return 154;
}

// A cell is its nodes from top to bottom, with an arc and a row of text for each edge.
function drawCell(svg, top, title, names, edges) {
  label(svg, 0, top + 11, title, { "text-anchor": "start", "font-weight": 600 });
  const y = (node) => top + 30 + 30 * node;
  names.forEach((name, node) => {
    const incoming = edges.filter((edge) => edge.to === node && edge.op !== "none");
    incoming.forEach(({ from, op }, row) => {
      const colour = op.includes("conv") ? "#2463b0" : op.includes("pool") ? "#d9622b" : "#6b7683";
      const bulge = 84 - 20 * (node - from) - 3 * row;
      shape(svg, "path", { d: `M 88 ${y(from)} C ${bulge} ${y(from)} ${bulge} ${y(node)} 88 ${y(node)}`, fill: "none", stroke: colour, "stroke-width": 1.6 });
      const line = y(node) + 3.5 + 10 * (row - (incoming.length - 1) / 2);
      label(svg, 136, line, `${op} from ${names[from]}`, { "text-anchor": "start", fill: colour, "font-size": 10 });
    });
    shape(svg, "rect", { x: 88, y: y(node) - 10, width: 40, height: 20, rx: 4, fill: "#fff", stroke: "#6b7683" });
    label(svg, 108, y(node) + 4, name);
  });
  return y(names.length - 1) + 20;
}

function drawGenotype(svg, text) {
  let top = 0;
  for (const [, kind, body] of text.matchAll(/(normal|reduce)=\[(.*?)\]/g)) {
    const edges = [...body.matchAll(/\('(\w+)', (\d+)\)/g)].map(([, op, from], index) => ({ op, from: +from, to: 2 + (index >> 1) }));
    const nodes = Array.from({ length: edges.length / 2 }, (_, node) => String(node + 2));
    top = drawCell(svg, top, `${kind} cell`, ["k−2", "k−1", ...nodes], edges);
  }
  return top;
}

function drawFourNodes(svg, operations) {
  const edges = operations.flatMap((row, node) => row.map((op, from) => ({ op, from, to: node + 1 })));
  return drawCell(svg, 0, "cell", ["in", "1", "2", "out"], edges);
}

// A pruned model: a bar for each block, as tall as its inner width.
const CUT = /^(.+)@([\dx]+)(g?):((?:\d+s?,?)*):(\d+)(d?)$/;

function drawCut(svg, [, model, resolution, grey, entries, pooled, deviations]) {
  const blocks = entries.match(/\d+s?/g) ?? [];
  const step = Math.min(28, 340 / Math.max(blocks.length, 1)), floor = 86;
  label(svg, 0, 12, `${model} at ${resolution} px${grey ? ", grey" : ""}`, { "text-anchor": "start", "font-weight": 600 });
  blocks.forEach((entry, index) => {
    const quarters = parseInt(entry), excites = entry.endsWith("s"), x = step * index;
    const height = quarters ? 12 * quarters : 48;
    const look = quarters ? { fill: "#8db6e6" } : { fill: "none", stroke: "#b9c1cc", "stroke-dasharray": "2 2" };
    const bar = shape(svg, "rect", { x: x + 0.1 * step, y: floor - height, width: 0.8 * step, height, rx: 2, ...look });
    shape(bar, "title", {}, `block ${index + 1}: ${quarters ? `${quarters}/4 of its width` : "dropped"}${excites ? ", with squeeze-excite" : ""}`);
    if (excites) shape(svg, "circle", { cx: x + step / 2, cy: floor - height - 6, r: Math.min(3, 0.4 * step), fill: "#d9622b" });
  });
  const kept = [...blocks.keys()].filter((index) => parseInt(blocks[index]));
  const [left, right] = [step * (kept.at(-pooled) ?? 0), step * blocks.length];
  shape(svg, "path", { d: `M ${left + 1} ${floor + 3} v 5 H ${right - 1} v -5`, fill: "none", stroke: "#1c2430" });
  const key = [
    `Ends after block ${blocks.length}; the head pools the last ${+pooled === 1 ? "one" : pooled}${deviations ? ", with deviations" : ""}.`,
    "Height is inner width; dashed is dropped; a dot is squeeze-excite.",
  ];
  key.forEach((line, row) => label(svg, 0, floor + 24 + 14 * row, line, { "text-anchor": "start", "font-size": 10 }));
  return floor + 44;
}

function drawGenes(svg, text) {
  const genes = text.match(/[\w.]+/g) ?? [];
  genes.slice(0, 100).forEach((gene, index) => {
    const [x, y] = [34 * (index % 10), 26 * Math.floor(index / 10)];
    shape(svg, "rect", { x, y, width: 32, height: 22, rx: 3, fill: "#cfe0f5" });
    label(svg, x + 16, y + 15, gene.slice(0, 5));
  });
  return 26 * Math.ceil(Math.min(genes.length, 100) / 10);
}

function drawLayers(svg, { embed_dim, depth, num_heads, mlp_ratio }) {
  label(svg, 170, 12, `width ${embed_dim}, ${depth} layers: heads (above) and MLP ratio (below)`);
  num_heads.forEach((heads, layer) => {
    const x = 2 + 24 * layer;
    shape(svg, "rect", { x, y: 62 - 10 * heads, width: 22, height: 10 * heads, rx: 3, fill: "#8db6e6" });
    label(svg, x + 11, 56, heads);
    shape(svg, "rect", { x, y: 64, width: 22, height: 10 * mlp_ratio[layer], rx: 3, fill: "#f3c58b" });
    label(svg, x + 11, 78, mlp_ratio[layer]);
  });
  return 106;
}

function drawArchitecture(parent, text) {
  parent.innerHTML = '<svg role="img" aria-label="The architecture"></svg>';
  const svg = parent.firstChild;
  const micro = ["none", "skip_connect", "conv_1x1", "conv_3x3"];
  let height;
  if (text.startsWith('{"ks"')) height = drawStages(svg, JSON.parse(text));
  else if (text.startsWith('{"embed_dim"')) height = drawLayers(svg, JSON.parse(text));
  else if (text.startsWith("Genotype")) height = drawGenotype(svg, text);
  else if (text.startsWith("|")) height = drawFourNodes(svg, text.split("+").map((node) => node.match(/\w+(?=~)/g)));
  else if (text.startsWith("64-41414-")) height = drawFourNodes(svg, text.slice(9).split("_").map((node) => [...node].map((op) => micro[op])));
  else if (CUT.test(text)) height = drawCut(svg, text.match(CUT));
  else height = drawGenes(svg, text);
  svg.setAttribute("viewBox", `0 0 340 ${height}`);
}
