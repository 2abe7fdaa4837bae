// The state of a run's page, and what changes it. PAGE.networks are in order of preference.

const ROWS = 15, DOUBLE_CLICK_MS = 300;
// What the browser's Back and Reload return to. The controls are filled from it, and never by the browser.
const kept = history.state?.measures === JSON.stringify(measures) ? history.state : {};
const view = {
  x: kept.x ?? PAGE.x, y: kept.y ?? PAGE.y,
  sort: PAGE.judge, descending: measures[PAGE.judge].maximize, rows: ROWS,
  budgets: measures.map(() => null), chosen: undefined,
};
const fields = [];
let fitting = networks, pending;

const hasBudget = () => view.budgets.some((limit) => limit !== null);
const recommended = networks.find(({ winner }) => winner === PAGE.recommended);
const bestFitting = () => (!hasBudget() && recommended) || fitting.find((network) => !network.breaksLimits);

function drawPlots() {
  if ($("scatter")) drawScatter(view, fitting);
  if ($("parallel")) drawParallel(view, fitting);
}

// The plots wait for a pause, so that dragging a slider stays smooth.
function settle() {
  clearTimeout(pending);
  pending = setTimeout(() => {
    const typed = measures.map((_, place) => fields[place]?.value ?? "");
    history.replaceState({ measures: JSON.stringify(measures), x: view.x, y: view.y, typed, arch: view.chosen?.arch }, "");
    drawPlots();
  }, 60);
}

function choose(network) {
  view.chosen = network;
  showDecision(network, bestFitting(), view.budgets);
  showAnswers(network);
  markRows(view);
  settle();
}

function chooseRow(network) {
  choose(network);
  $("chosen").scrollIntoView({ block: "nearest" });
}

function showFront() {
  fillFront(view, fitting, chooseRow);
  markRows(view);
}

function setBudget(place, limit) {
  view.budgets[place] = limit;
  fitting = networks.filter((network) => fits(network, view.budgets));
  showFront();
  choose(bestFitting());
}

function sortBy(place) {
  view.descending = view.sort === place ? !view.descending : measures[place].maximize;
  view.sort = place;
  showFront();
}

function startScatter() {
  const showAxes = () => { $("x").value = view.x; $("y").value = view.y; };
  for (const [name, other] of ["xy", "yx"]) {
    measures.forEach((measure, place) => $(name).add(new Option(measure.name, place)));
    $(name).onchange = () => {
      // The two swap, so that no measure is plotted against itself.
      if (+$(name).value === view[other]) view[other] = view[name];
      view[name] = +$(name).value;
      showAxes();
      settle();
    };
  }
  showAxes();
  // A double click resets the zoom, so a click chooses only once no second one has followed.
  let waiting, isSecond;
  $("scatter").onpointerdown = () => {
    isSecond = Boolean(waiting);
    waiting = clearTimeout(waiting);
  };
  $("scatter").onclick = (event) => {
    if (isSecond || !event.target.closest(".draglayer")) return;
    const network = networkAt(event, view, fitting);
    // Plotly makes several clicks of one tap, and only the last has its place.
    clearTimeout(waiting);
    waiting = setTimeout(() => {
      waiting = undefined;
      if (network) choose(network);
    }, DOUBLE_CLICK_MS);
  };
}

function start() {
  if ($("scatter")) startScatter();
  startAnswers();
  startCopying();
  $("winners-section").hidden = !winners.length && !trainedOthers.length;
  addHeadings($("winners"));
  fillRows($("winners"), [...winners, ...trainedOthers], chooseRow);
  addHeadings($("front"), sortBy);
  onMoreRows($("more"), $("front"), () => { view.rows *= 4; showFront(); });
  measures.forEach(({ budget }, place) => {
    if (budget) fields[place] = addBudget(place, kept.typed?.[place] ?? "", (limit) => setBudget(place, limit));
  });
  fields.forEach((field) => field.oninput());
  choose(networks.find(({ arch }) => arch === kept.arch) ?? bestFitting());
  $("more-about").open = matchMedia("(min-width: 821px)").matches;
}

draw($("curve"), [{ x: PAGE.curve.map(([x]) => x), y: PAGE.curve.map(([, y]) => y), mode: "lines+markers" }], { xaxis: axis("evaluations"), yaxis: axis("hypervolume") });
if (networks.length) start();
