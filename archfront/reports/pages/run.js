// The front's explorer. PAGE.points is the front and the winners; a point's values follow PAGE.columns.

const $ = (id) => document.getElementById(id);
const { columns, points } = PAGE;
const ROWS = 15, LINES = 300, STEPS = 1000;
const sign = (column) => (columns[column].maximize ? -1 : 1);
const state = { x: PAGE.x, y: PAGE.y, sort: PAGE.y, descending: columns[PAGE.y].maximize, rows: ROWS, limits: [], chosen: null };

const ends = columns.map((_, column) => {
  const costs = points.map((point) => sign(column) * point.values[column]);
  return { best: sign(column) * Math.min(...costs), worst: sign(column) * Math.max(...costs) };
});

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  if (text !== undefined) element.textContent = text;
  if (className) element.className = className;
  return element;
}

const described = ({ unit, kind }) => [unit, kind].filter(Boolean).join(", ");
const winners = points.filter((point) => point.winner).sort((a, b) => a.winner - b.winner);
const withinBudget = () => points.filter((point) => state.limits.every((limit, column) => sign(column) * ((point.measured?.[column] ?? point.values[column]) - limit) <= 0));
const shellQuoted = (text) => `'${text.replaceAll("'", `'"'"'`)}'`;

function choose(point) {
  state.chosen = point;
  $("chosen-title").textContent = point.winner ? `Winner ${point.winner}` : "A network of the front";
  drawArchitecture($("picture"), point.arch);
  $("chosen-figures").replaceChildren();
  columns.forEach((about, column) => {
    for (const [value, kind, note] of [[point.values[column], about.kind, ""], [point.measured?.[column], "measured", about.remeasured]]) {
      if (value === undefined || value === null) continue;
      add($("chosen-figures"), "dt", about.name + note);
      add($("chosen-figures"), "dd", `${readable(value)} ${about.unit}`, kind);
    }
  });
  // Genotypes are full of single quotes, and hold nothing that a shell expands between double ones.
  const arch = /^[\w\s()[\],'=]+$/.test(point.arch) ? `"${point.arch}"` : shellQuoted(point.arch);
  $("command").textContent = `${PAGE.export} ${point.winner ? `--winner ${point.winner}` : `--arch ${arch}`}${point.trained ? "" : " --untrained"}`;
}

function drawScatter(shown) {
  const { x, y } = state;
  const hollow = [x, y].some((column) => columns[column].kind === "predicted");
  const hovertemplate = `${asText(columns[x].name)} %{x:.4~s}<br>${asText(columns[y].name)} %{y:.4~s}<extra></extra>`;
  const trace = (name, group, value, marker, more) => ({
    name, marker, hovertemplate, mode: "markers",
    x: group.map((point) => value(point, x)), y: group.map((point) => value(point, y)),
    customdata: group.map((point) => point.index), ...more,
  });
  const searched = (point, column) => point.values[column];
  const measured = (point, column) => point.measured?.[column] ?? point.values[column];
  const best = winners.filter((point) => shown.includes(point));
  const remeasured = best.filter((point) => [x, y].some((column) => point.measured?.[column] != null));
  const names = [...new Set([x, y])].filter((column) => remeasured.some((point) => point.measured[column] != null)).map((column) => columns[column].measure);
  const known = PAGE.baselines.filter((model) => model.values[x] !== null && model.values[y] !== null);
  const suffix = hollow ? ", predicted" : "";
  draw($("scatter"), [
    trace(`front${suffix}`, shown, searched, { size: 5, color: COLOURS[0], opacity: 0.55, symbol: hollow ? "circle-open" : "circle" }),
    trace(`winners${suffix}`, best, searched, { size: 12, color: COLOURS[1], symbol: hollow ? "diamond-open" : "diamond", line: { width: 2, color: COLOURS[1] } },
      { mode: "markers+text", text: best.map((point) => String(point.winner)), textposition: "top left", cliponaxis: false }),
    trace(`winners, ${asText(names.join(" and "))} measured`, remeasured, measured, { size: 9, color: COLOURS[1], symbol: "diamond" }),
    trace("timm: timed here; top-1 from another recipe", known, searched, { size: 9, color: "#1c2430", symbol: "square" },
      { mode: "markers+text", text: known.map((model) => model.name), textposition: "bottom right", cliponaxis: false }),
    trace("chosen", [state.chosen], searched, { size: 20, color: "#1c2430", symbol: "circle-open" }, { hoverinfo: "skip", hovertemplate: null, showlegend: false }),
  ], {
    xaxis: axis(`${columns[x].name} (${described(columns[x])})`, { exponentformat: "SI" }),
    yaxis: axis(`${columns[y].name} (${described(columns[y])})`, { exponentformat: "SI" }),
    uirevision: `${x} ${y}`,
  });
}

function drawParallel(shown) {
  const height = (point, column) => {
    const { best, worst } = ends[column];
    return best === worst ? 1 : (point.values[column] - worst) / (best - worst);
  };
  const lines = (name, group, color, width, opacity) => ({
    name, opacity, mode: columns.length > 1 ? "lines" : "markers", line: { color, width }, hoverinfo: "skip",
    x: group.flatMap(() => [...columns.keys(), null]),
    y: group.flatMap((point) => [...columns.map((_, column) => height(point, column)), null]),
  });
  const stride = Math.ceil(shown.length / LINES);
  const mark = (x, y, value, yanchor) => ({ x, y, yanchor, text: readable(value), showarrow: false });
  draw($("parallel"), [
    lines(stride > 1 ? `front, one in ${stride}` : "front", shown.filter((_, index) => index % stride === 0), COLOURS[0], 0.6, 0.3),
    lines("winners", winners.filter((point) => shown.includes(point)), COLOURS[1], 2, 0.9),
    lines("chosen", [state.chosen], "#1c2430", 3, 1),
  ], {
    margin: { l: 8, r: 8, t: 30, b: 30 },
    xaxis: axis("", { tickvals: [...columns.keys()], ticktext: columns.map(({ name }) => asText(name)), range: [-0.25, columns.length - 0.75], gridcolor: "#8a94a1" }),
    yaxis: { visible: false, range: [-0.1, 1.1] },
    annotations: ends.flatMap(({ best, worst }, column) => [mark(column, 1, best, "bottom"), mark(column, 0, worst, "top")]),
  });
}

function onChoice(row, point) {
  row.tabIndex = 0;
  row.onclick = () => { choose(point); refresh(); $("chosen").scrollIntoView({ block: "nearest" }); };
  row.onkeydown = (event) => event.key === "Enter" && row.click();
}

function fillTable(shown) {
  const sorted = [...shown].sort((a, b) => (state.descending ? -1 : 1) * (a.values[state.sort] - b.values[state.sort]));
  const body = $("front").tBodies[0];
  body.replaceChildren();
  for (const point of sorted.slice(0, state.rows)) {
    const row = add(body, "tr", undefined, point === state.chosen ? "chosen" : "");
    columns.forEach(({ kind }, column) => add(row, "td", readable(point.values[column]), kind));
    add(row, "td", point.winner ?? "");
    onChoice(row, point);
  }
  [...$("front").tHead.rows[0].cells].forEach((cell, column) =>
    cell.setAttribute("aria-sort", column !== state.sort ? "none" : state.descending ? "descending" : "ascending"));
  $("more").hidden = sorted.length <= state.rows;
}

let pending;
function refresh() {
  const shown = withinBudget();
  $("count").textContent = `${shown.length.toLocaleString("en")} of ${points.length.toLocaleString("en")} within the budgets`;
  fillTable(shown);
  // The plots wait for a pause, so that dragging a slider stays smooth.
  clearTimeout(pending);
  pending = setTimeout(() => { drawScatter(shown); drawParallel(shown); }, 60);
}

function addControls(about, column) {
  for (const name of ["x", "y"]) $(name).add(new Option(about.name, column, false, column === state[name]));
  const box = add($("sliders"), "label");
  const caption = add(box, "span", `${about.name}: any`);
  const slider = Object.assign(add(box, "input"), { type: "range", min: 0, max: STEPS, value: about.maximize ? 0 : STEPS });
  state.limits[column] = sign(column) * Infinity;
  slider.oninput = () => {
    const share = about.maximize ? 1 - slider.value / STEPS : slider.value / STEPS;
    const { best, worst } = ends[column];
    state.limits[column] = share === 1 ? sign(column) * Infinity : best + share * (worst - best);
    caption.textContent = share === 1 ? `${about.name}: any` : `${about.name} ${about.maximize ? "≥" : "≤"} ${readable(state.limits[column])} ${about.unit}`;
    refresh();
  };
  const button = add(add($("front").tHead.rows[0], "th"), "button", about.name);
  add(button, "small", described(about));
  button.onclick = () => {
    state.descending = state.sort === column ? !state.descending : about.maximize;
    state.sort = column;
    refresh();
  };
}

draw($("curve"), [{ x: PAGE.curve.map(([x]) => x), y: PAGE.curve.map(([, y]) => y), mode: "lines+markers" }], { xaxis: axis("evaluations"), yaxis: axis("hypervolume") });

if (points.length) {
  points.forEach((point, index) => { point.index = index; });
  columns.forEach(addControls);
  add($("front").tHead.rows[0], "th", "winner");
  for (const name of ["x", "y"]) $(name).onchange = () => { state[name] = +$(name).value; refresh(); };
  $("more").onclick = () => { state.rows *= 4; refresh(); };
  document.querySelectorAll("#winners tbody tr").forEach((row, index) => onChoice(row, winners[index]));
  choose(winners[0] ?? points.reduce((a, b) => (sign(PAGE.y) * (b.values[PAGE.y] - a.values[PAGE.y]) < 0 ? b : a)));
  drawScatter([]);
  $("scatter").on("plotly_click", ({ points: [{ customdata }] }) => {
    if (points[customdata]) { choose(points[customdata]); refresh(); }
  });
  refresh();
}
