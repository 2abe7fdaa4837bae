// A trained network on its test images: each class, the confusion matrix and the worst mistakes.

const CLASS_ROWS = 12, MATRIX_CLASSES = 12;
const answered = [...winners, ...trainedOthers].filter((network) => network.answers);

const errorsOf = ({ confusion }) => confusion.filter(([label, predicted]) => label !== predicted).sort((a, b) => b[2] - a[2]);

function fillClasses(answers, rows) {
  const classes = answers.per_class, body = $("classes").tBodies[0];
  const takenFor = new Map(errorsOf(answers).reverse().map(([label, predicted, count]) => [label, `${classes[predicted].class} (${count})`]));
  const tested = [...classes.keys()].filter((label) => classes[label].images).sort((a, b) => classes[a].top1 - classes[b].top1);
  body.replaceChildren();
  for (const label of tested.slice(0, rows)) {
    const row = add(body, "tr");
    add(row, "td", classes[label].class, "name");
    add(row, "td", classes[label].top1.toFixed(1), "measured");
    add(row, "td", classes[label].images);
    add(row, "td", takenFor.get(label) ?? "", "name");
  }
  $("more-classes").hidden = tested.length <= rows;
}

// All classes if they are few, and otherwise those of the most frequent confusions.
function matrixClasses(answers) {
  const all = [...answers.per_class.keys()];
  if (all.length <= MATRIX_CLASSES) return all;
  const confused = errorsOf(answers).flatMap(([label, predicted]) => [label, predicted]);
  return [...new Set([...confused, ...answers.confusion.map(([label]) => label)])].slice(0, MATRIX_CLASSES);
}

function fillConfusion(answers) {
  const classes = answers.per_class, labels = matrixClasses(answers), isPart = labels.length < classes.length;
  const names = [...labels.map((label) => classes[label].class), ...(isPart ? ["any other"] : [])];
  const counts = labels.map(() => names.map(() => 0));
  for (const [label, predicted, count] of answers.confusion) {
    if (labels.includes(label)) counts[labels.indexOf(label)][labels.includes(predicted) ? labels.indexOf(predicted) : labels.length] += count;
  }
  const addName = (row, name) => { add(add(row, "th"), "span", name).title = name; };
  $("confusion").replaceChildren();
  const head = add(add($("confusion"), "thead"), "tr"), body = add($("confusion"), "tbody");
  for (const name of ["", ...names]) addName(head, name);
  counts.forEach((cells, place) => {
    const row = add(body, "tr");
    addName(row, names[place]);
    cells.forEach((count, column) => {
      const cell = add(row, "td", count || "");
      cell.title = `${names[place]} taken for ${names[column]}: ${count}`;
      if (count) cell.style.background = `rgb(${column === place ? "36 99 176" : "217 98 43"} / ${0.12 + (0.45 * count) / classes[labels[place]].images})`;
    });
  });
  $("confusion-note").textContent = isPart ? `The ${labels.length} most confused of ${classes.length.toLocaleString("en")} classes. The network's card has the whole matrix.` : "";
}

function fillMistakes({ mistakes }) {
  $("mistakes").replaceChildren(mistakes.length ? "" : "It made none.");
  for (const mistake of mistakes) {
    const box = add($("mistakes"), "div");
    Object.assign(add(box, "img"), { src: mistake.thumbnail, alt: mistake.file });
    add(box, "b", mistake.class);
    box.append(` taken for ${mistake.predicted}, ${percent(mistake.probability)} sure`);
    add(box, "small", mistake.file);
  }
}

function showAnswers(network) {
  if (!network?.answers) return;
  let rows = CLASS_ROWS;
  $("answered").selectedIndex = answered.indexOf(network);
  fillClasses(network.answers, rows);
  onMoreRows($("more-classes"), $("classes"), () => fillClasses(network.answers, (rows *= 10)));
  fillConfusion(network.answers);
  fillMistakes(network.answers);
}

function startAnswers() {
  $("answers").hidden = !answered.length;
  for (const network of answered) $("answered").add(new Option(nameOf(network)));
  $("answered").onchange = () => showAnswers(answered[$("answered").selectedIndex]);
  showAnswers(answered[0]);
}
