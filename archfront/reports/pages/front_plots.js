// The front as a scatter plot and as parallel coordinates. A filled marker is measured or exact, a hollow one predicted.

const INK = "#1c2430", LINES = 300, REACH = 12;
const MODEL_GROUPS = {
  stock: { name: "stock timm model", marker: { size: 8, color: "#6b7683", symbol: "square" } },
  frozen: { name: "unpruned, frozen", marker: { size: 8, color: "#6b7683", symbol: "square" } },
  tuned: { name: "unpruned, fine-tuned", marker: { size: 10, color: COLOURS[2], symbol: "triangle-up" } },
  reference: { name: "timm, with published top-1", marker: { size: 9, color: INK, symbol: "square" } },
};

const isOnAxes = ({ x, y }) => ({ values }) => values[x] !== null && values[y] !== null;

function scatterAxis(place) {
  const { name, unit } = measures[place];
  const scale = PAGE.logTime && unit === "ms" ? { type: "log", dtick: "D2" } : { type: "linear" };
  return axis(unit ? `${name} (${unit})` : name, { exponentformat: "SI", ...scale });
}

function budgetLines({ x, y, budgets }) {
  const line = { type: "line", line: { color: "#b3261e", width: 1, dash: "dash" } };
  const isInSight = (place) => budgets[place] !== null && budgets[place] >= ends[place].low && budgets[place] <= ends[place].high;
  return [
    isInSight(x) && { ...line, x0: budgets[x], x1: budgets[x], yref: "paper", y0: 0, y1: 1 },
    isInSight(y) && { ...line, y0: budgets[y], y1: budgets[y], xref: "paper", x0: 0, x1: 1 },
  ].filter(Boolean);
}

function drawScatter(view, fitting) {
  const { x, y } = view;
  const trace = (name, members, title, marker, more) => {
    const drawn = members.filter(isOnAxes(view));
    const figure = (member, place) => `${measures[place].name} ${readable(member.values[place])} ${measures[place].unit}`;
    return {
      name, mode: "markers", hoverinfo: "text", cliponaxis: false,
      x: drawn.map(({ values }) => values[x]),
      y: drawn.map(({ values }) => values[y]),
      hovertext: drawn.map((member) => [title(member), figure(member, x), figure(member, y)].map(asText).join("<br>")),
      marker: typeof marker === "function" ? marker(drawn) : marker,
      ...more?.(drawn),
    };
  };
  const isPredicted = (network) => [x, y].some((place) => kindOf(network, place) === "predicted");
  const look = (symbol, size, color, opacity) => (drawn) => ({
    size, color, line: { width: size > 6 ? 2 : 1, color },
    symbol: drawn.map((network) => (isPredicted(network) ? `${symbol}-open` : symbol)),
    opacity: drawn.map((network) => (fits(network, view.budgets) ? opacity : 0.3)),
  });
  const labelled = (text, textposition) => (drawn) => ({ mode: "markers+text", text: drawn.map(text), textposition });
  const models = Object.entries(MODEL_GROUPS).map(([group, { name, marker }]) =>
    trace(name, PAGE.models.filter((model) => model.group === group), (model) => model.name, marker,
      group === "reference" ? labelled((model) => asText(model.name), "bottom right") : undefined));
  return draw($("scatter"), [
    trace("front", fitting.filter((network) => !network.winner && !network.weights), nameOf, look("circle", 5, COLOURS[0], 0.55)),
    ...models,
    trace("also trained", trainedOthers, nameOf, look("star", 11, COLOURS[3], 1)),
    trace("winners", winners, nameOf, look("diamond", 11, COLOURS[1], 1), labelled((network) => String(network.winner), "top left")),
    trace("chosen", view.chosen ? [view.chosen] : [], nameOf, { size: 22, color: INK, symbol: "circle-open" }, () => ({ hoverinfo: "skip", showlegend: false })),
  ], { xaxis: scatterAxis(x), yaxis: scatterAxis(y), shapes: budgetLines(view), showlegend: true, uirevision: `${x} ${y}` });
}

// Plotly gives a click to the smallest marker under the pointer, which in a dense front is never the winner.
function networkAt(event, view, fitting) {
  const { xaxis, yaxis } = $("scatter")._fullLayout, box = $("scatter").getBoundingClientRect();
  const [left, top] = [event.clientX - box.left - xaxis._offset, event.clientY - box.top - yaxis._offset];
  const distance = ({ values }) => Math.hypot(xaxis.d2p(values[view.x]) - left, yaxis.d2p(values[view.y]) - top);
  const nearest = (group) => group.filter(isOnAxes(view)).filter((network) => distance(network) <= REACH).sort((a, b) => distance(a) - distance(b))[0];
  return nearest([...winners, ...trainedOthers]) ?? nearest(fitting);
}

function drawParallel(view, fitting) {
  const places = [...measures.keys()].filter((place) => measures[place].searched);
  const extremes = (place) => (measures[place].maximize ? [ends[place].high, ends[place].low] : [ends[place].low, ends[place].high]);
  const height = ({ values }, place) => {
    const [best, worst] = extremes(place);
    return values[place] === null ? null : best === worst ? 1 : (values[place] - worst) / (best - worst);
  };
  const lines = (name, group, color, width, opacity) => ({
    name, opacity, mode: "lines", line: { color, width }, hoverinfo: "skip",
    x: group.flatMap(() => [...places.keys(), null]),
    y: group.flatMap((network) => [...places.map((place) => height(network, place)), null]),
  });
  const stride = Math.ceil(fitting.length / LINES);
  const mark = (x, y, value, yanchor) => ({ x, y, yanchor, text: readable(value), showarrow: false });
  draw($("parallel"), [
    lines(stride > 1 ? `front, one in ${stride}` : "front", fitting.filter((_, index) => index % stride === 0), COLOURS[0], 0.6, 0.3),
    lines("winners", fitting.filter((network) => network.winner), COLOURS[1], 2, 0.9),
    lines("chosen", view.chosen ? [view.chosen] : [], INK, 3, 1),
  ], {
    margin: { l: 8, r: 8, t: 30, b: 30 },
    xaxis: axis("", { tickvals: [...places.keys()], ticktext: places.map((place) => asText(measures[place].name)), range: [-0.25, places.length - 0.75], gridcolor: "#8a94a1" }),
    yaxis: { visible: false, range: [-0.1, 1.1] },
    annotations: places.flatMap((place, x) => [mark(x, 1, extremes(place)[0], "bottom"), mark(x, 0, extremes(place)[1], "top")]),
  });
}
