// The page's screens: notices, trials, and the message while it waits for the server.

import { sleep } from "./network.js";
import { computeLayout, createStimulusCache } from "./stimuli.js";

// Every input is followed by a blank, and then by `study.minDisplayMs` without input.
export const BLANK_MS = 150;
const WAITING_DELAY_MS = 1000;
// The lowest sRGB grey on which black text has more contrast than white.
const MIN_LIGHT_BACKGROUND = 118;
const SIDES = ["left", "right"];
const SIDE_BY_KEY = {
  horizontal: { ArrowLeft: "left", ArrowRight: "right", KeyF: "left", KeyJ: "right" },
  vertical: { ArrowUp: "left", ArrowDown: "right", KeyF: "left", KeyJ: "right" },
};

const getElement = (id) => document.getElementById(id);
const waitForFrame = () => new Promise(requestAnimationFrame);

export function formatText(template, values) {
  return template.replace(/\{(number|total)\}/g, (match, name) => values[name] ?? match);
}

// Resolves as `promise` does, and shows a message if that takes long.
export async function waitForServer(promise) {
  const timer = setTimeout(() => (getElement("waiting").hidden = false), WAITING_DELAY_MS);
  try {
    return await promise;
  } finally {
    clearTimeout(timer);
    getElement("waiting").hidden = true;
  }
}

export function applyBackground(level) {
  const { style } = document.documentElement;
  style.setProperty("--background", `rgb(${level} ${level} ${level})`);
  style.setProperty("--foreground", level >= MIN_LIGHT_BACKGROUND ? "#000" : "#fff");
}

// Shows a screen of text, and resolves with the index of the button that is pressed.
export async function showNotice(study, notice) {
  const { heading, text = "", imageUrl, hint = "", code = "", buttons = [] } = notice;
  for (const [id, content] of Object.entries({ heading, text, hint, code })) {
    getElement(id).textContent = content;
    getElement(id).hidden = !content;
  }
  getElement("instruction-image").hidden = !imageUrl;
  if (imageUrl) getElement("instruction-image").src = imageUrl;
  const elements = buttons.map((textContent) =>
    Object.assign(document.createElement("button"), { textContent, disabled: true }),
  );
  getElement("buttons").replaceChildren(...elements);
  getElement("trial").classList.add("inactive");
  getElement("notice").hidden = false;
  scrollTo(0, 0);
  // With the focus on a button, Space would press it instead of scrolling.
  getElement("heading").focus({ preventScroll: true });

  await sleep(study.minDisplayMs);
  const buttonIndex = await new Promise((resolve) => {
    elements.forEach((element, index) => {
      element.disabled = false;
      element.onclick = () => resolve(index);
    });
  });
  if (!notice.staysVisible) getElement("notice").hidden = true;
  await sleep(BLANK_MS);
  return buttonIndex;
}

// Resolves with the first click or key press from `earliestTime` on, or with null as soon as
// `isOutdated` says that the window has changed.
function waitForChoice(cells, direction, earliestTime, isOutdated) {
  const controller = new AbortController();
  const options = { signal: controller.signal };
  return new Promise((resolve) => {
    const acceptChoice = (side, input, { timeStamp }) => {
      if (timeStamp >= earliestTime) resolve({ side, input, timeStamp });
    };
    cells.forEach((cell, index) => {
      const handleClick = (event) => acceptChoice(SIDES[index], "click", event);
      cell.addEventListener("click", handleClick, options);
    });
    const handleKey = (event) => {
      const hasModifier = event.altKey || event.ctrlKey || event.metaKey;
      const side = SIDE_BY_KEY[direction][event.code];
      if (side && !hasModifier && !event.repeat) acceptChoice(side, "key", event);
    };
    addEventListener("keydown", handleKey, options);
    const checkLayout = () => isOutdated() && resolve(null);
    addEventListener("resize", checkLayout, options);
    checkLayout();
  }).finally(() => controller.abort());
}

// Returns functions that prepare and show a study's trials.
export function createTrialScreen(study) {
  const pair = getElement("pair");
  const getCells = createStimulusCache([study.text.first_image, study.text.second_image]);
  const getLayout = (trial) => computeLayout(pair, trial.extent, study.width);

  // Starts loading the next trials. The question's height determines the area that is left.
  function prepareTrials(trials) {
    getElement("question").textContent = trials[0].question;
    for (const trial of trials) getCells(trial, getLayout(trial));
  }

  // Resolves with the response to send. After a resize or rotation, the pair is drawn again.
  async function runTrial(trial) {
    const count = formatText(study.text.progress, { number: trial.number + 1, total: study.total });
    getElement("count").textContent = trial.practice ? `${count} · ${study.text.practice}` : count;
    Object.assign(getElement("progress"), { max: study.total, value: trial.number });
    getElement("trial").classList.remove("inactive");

    let firstOnset;
    while (true) {
      const layout = getLayout(trial);
      const isOutdated = () => getLayout(trial).key !== layout.key;
      const cells = await waitForServer(getCells(trial, layout));
      // Both stimuli are drawn in one frame, which reaches the screen as the next one starts.
      await waitForFrame();
      if (isOutdated()) continue;
      pair.dataset.layout = layout.direction;
      pair.replaceChildren(...cells);
      const onset = await waitForFrame();
      firstOnset ??= onset;

      pair.dataset.trial = trial.number;
      const earliestTime = onset + study.minDisplayMs;
      const choice = await waitForChoice(cells, layout.direction, earliestTime, isOutdated);
      delete pair.dataset.trial;
      pair.replaceChildren();
      if (!choice) continue;
      return {
        number: trial.number,
        side: choice.side,
        input: choice.input,
        ms: Math.round(choice.timeStamp - firstOnset),
        width: Math.round(trial.sizes[0][0] * layout.scale),
        scale: layout.scale,
        layout: layout.direction,
      };
    }
  }

  return { prepareTrials, runTrial };
}
