// The network to take: what it costs, how it compares, and its command.

function selector({ winner, arch }) {
  if (winner) return `--winner ${winner}`;
  // Genotypes are full of single quotes, and hold nothing that a shell expands between double ones.
  return `--arch ${/^[\w\s()[\],'=]+$/.test(arch) ? `"${arch}"` : `'${arch.replaceAll("'", `'"'"'`)}'`}`;
}

// The figure's name opens to say how far it can be trusted.
function addFigure(list, { name, value, unit, kind, source }, note) {
  const row = add(list, "details", undefined, "figure"), line = add(row, "summary");
  add(line, "span", name);
  add(line, "span", `${readable(value)} ${unit}`, kind);
  add(line, "small", [kind, note].filter(Boolean).join(", "));
  add(row, "p", source, "soft");
}

function showFigures(network) {
  $("chosen-figures").replaceChildren();
  measures.forEach(({ name, unit, trust }, place) => {
    if (network.values[place] === null) return;
    const timing = network.timings?.[place];
    const notes = [spreadNote(network, place), timing?.predicted && `predicted ${readable(timing.predicted)}`];
    const source = timing?.predicted ? `Timed on the whole network. The prediction: ${trust}` : trust;
    addFigure($("chosen-figures"), { name, value: network.values[place], unit, kind: kindOf(network, place), source }, notes.filter(Boolean).join(", "));
  });
  $("chosen-extras").replaceChildren();
  for (const figure of network.extras ?? []) addFigure($("chosen-extras"), figure);
}

const verdictOf = (network) => network?.verdict ?? (network ? "This network was not built, so nothing of it was timed or tested beside timm's models." : "No network fits.");

// All the sentences lie on top of one another, so that the sliders below stay where they are when another is shown.
function showVerdict(network) {
  $("verdict").replaceChildren();
  for (const sentence of new Set([network, ...networks].map(verdictOf))) add($("verdict"), "span", sentence);
}

function startCopying() {
  for (const button of document.querySelectorAll(".copyable button")) {
    button.onclick = async () => {
      getSelection().selectAllChildren(button.previousSibling);
      await navigator.clipboard.writeText(button.previousSibling.textContent);
    };
  }
}

function weightsNote(network) {
  const file = network.file ? ` Its file is ${network.file}.` : "";
  if (network.weights) return `Weights: ${network.weights}.${file} To export it:`;
  const remedy = PAGE.canTrain ? "; archfront train gives it some" : "";
  return `It has no trained weights${remedy}.${file} To export it as it is:`;
}

function reasonFor(network, best, budgets) {
  const within = budgets.some((limit) => limit !== null) ? " within the budgets" : "";
  if (!network) return within ? "Loosen a budget, or search again with it as a limit." : "";
  if (network.breaksLimits) return "It breaks a limit of the search.";
  if (!fits(network, budgets)) return "Your pick. It is outside the budgets.";
  if (network !== best) return "Your pick.";
  if (!within && network.winner === PAGE.recommended) return "Recommended: the fastest winner within noise of the best.";
  const among = network.weights && networks.some(({ weights }) => !weights) ? "trained network" : "network";
  return `The best ${among}${within}, by ${measures[PAGE.judge].name}.`;
}

// The search's accuracy can mislead. The choice stays, since the test must not make it, but the reader is told.
function showDoubt(network, budgets) {
  const rivals = (network.beatenBy ?? []).map((arch) => networks.find((other) => other.arch === arch));
  const better = rivals.find((rival) => fits(rival, budgets) && !rival.breaksLimits);
  $("chosen-doubt").hidden = !better;
  if (better) $("chosen-doubt").textContent = `${nameOf(better)} also fits, and did clearly better on the test images.`;
}

function showDecision(network, best, budgets) {
  showVerdict(network);
  $("chosen-title").textContent = network ? nameOf(network) : "No network fits";
  $("chosen-reason").textContent = reasonFor(network, best, budgets);
  $("chosen-body").hidden = !network;
  $("command").textContent = network ? `archfront export ${PAGE.folder} ${selector(network)}${network.weights ? "" : " --untrained"}` : "";
  if (!network) return;
  showFigures(network);
  showDoubt(network, budgets);
  $("arch").textContent = network.arch;
  $("chosen-weights").textContent = weightsNote(network);
  drawArchitecture($("picture"), network.arch);
}
