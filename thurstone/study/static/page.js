// The participant's page. The server decides what comes next, so a reload loses nothing.

import { requestJson, sleep } from "./network.js";
import { getMturkUrl, getParticipantId, isPreview, submitToMturk } from "./recruiters.js";
import {
  BLANK_MS,
  applyBackground,
  createTrialScreen,
  formatText,
  showNotice,
  waitForServer,
} from "./screens.js";
import { createToken, createTokenStore } from "./tokens.js";

const callServer = (path, token, body) => waitForServer(requestJson(path, token, body));

function getInputHint({ text }) {
  return matchMedia("(pointer: coarse)").matches ? text.touch_hint : text.keyboard_hint;
}

function buildWelcomeNotice(study) {
  const length = formatText(study.text.length, { total: study.total });
  return {
    heading: study.question || study.text.title,
    text: study.instructions,
    imageUrl: study.picture,
    hint: `${length} ${isPreview ? study.text.preview : getInputHint(study)}`,
    buttons: isPreview ? [] : [study.text.start],
  };
}

// Returns the notice that precedes `trial`, if any. `previous` is the last trial that this page
// showed. A reload may precede the reading of a block's instructions, so those are shown again.
function buildTrialNotice(study, trial, previous) {
  const { text } = study;
  const buttons = [text.continue];
  const hasInstructions = trial.instructions || trial.picture;
  const startsBlock = previous ? previous.block !== trial.block : trial.number === 0;
  if ((startsBlock && study.blocks > 1) || ((startsBlock || !previous) && hasInstructions)) {
    const part = formatText(text.part, { number: trial.block + 1, total: study.blocks });
    return {
      heading: trial.question,
      text: trial.instructions,
      imageUrl: trial.picture,
      hint: `${part} ${getInputHint(study)}`,
      buttons,
    };
  }
  if (previous?.practice && !trial.practice) {
    return { heading: trial.question, text: text.practice_over, buttons };
  }
  if (previous && study.breakInterval && trial.number % study.breakInterval === 0) {
    return { heading: text.break_heading, text: text.break_text, buttons };
  }
  return null;
}

// Resolves with the session's state, or with null if the server does not know the token.
async function resumeSession(token) {
  try {
    return token ? { ...(await callServer("state", token)), token } : null;
  } catch (error) {
    if (error.status === 401) return null;
    throw error;
  }
}

// Resolves with a new session's state, or with null if the participant declines.
async function startSession(study, participant, tokenStore) {
  const { text } = study;
  await callServer("admission", null, { participant });
  if (study.consent) {
    const buttons = [text.agree, text.decline];
    const notice = { heading: text.consent_heading, text: study.consent, buttons };
    if ((await showNotice(study, notice)) !== 0) return null;
  }
  await showNotice(study, buildWelcomeNotice(study));
  // Another tab may have started meanwhile. The token is stored before it is sent, so that a
  // lost reply leaves no second session.
  const token = tokenStore.get() ?? createToken();
  tokenStore.set(token);
  return callServer("start", token, { participant, consent: Boolean(study.consent) });
}

// Runs the remaining trials, and resolves with the final state.
async function runTrials(study, initialState) {
  const screen = createTrialScreen(study);
  let state = initialState;
  let previous = null;
  while (state.upcoming.length) {
    const [trial] = state.upcoming;
    screen.prepareTrials(state.upcoming);
    const notice = buildTrialNotice(study, trial, previous);
    if (notice) await showNotice(study, notice);
    const response = await screen.runTrial(trial);
    const reply = callServer("answer", initialState.token, response);
    [state] = await Promise.all([reply, sleep(BLANK_MS)]);
    previous = trial;
  }
  return state;
}

async function finishSession(study, { code, redirect }, participant, tokenStore) {
  const { text } = study;
  const message = code ? `${text.saved} ${text.code}` : text.saved;
  const notice = { heading: text.thanks, text: message, code, staysVisible: true };
  const showThanks = (...buttons) => showNotice(study, { ...notice, buttons });
  tokenStore.release();
  if (getMturkUrl()) {
    // The button submits again if the first attempt does not leave the page.
    while (true) {
      await showThanks(text.submit);
      submitToMturk({ participant, code });
    }
  } else if (redirect) {
    // A redirect waits for the button if there is a code to copy.
    if (!code) location.assign(redirect);
    while (true) {
      await showThanks(text.continue);
      location.assign(redirect);
    }
  } else if (participant || code) {
    await showThanks();
  } else {
    await showThanks(text.next_participant);
    tokenStore.clear();
    location.reload();
  }
}

async function runStudy(study) {
  if (isPreview) return showNotice(study, buildWelcomeNotice(study));
  const participant = getParticipantId(study);
  const tokenStore = createTokenStore(study, participant);
  const state =
    (await resumeSession(tokenStore.get())) ?? (await startSession(study, participant, tokenStore));
  if (!state) return showNotice(study, { heading: study.text.thanks, text: study.text.declined });
  tokenStore.set(state.token);
  return finishSession(study, await runTrials(study, state), participant, tokenStore);
}

const study = await callServer("welcome");
applyBackground(study.background);
runStudy(study).catch(({ textKey, message }) => {
  const heading = textKey ? study.text.title : study.text.error;
  showNotice(study, { heading, text: study.text[textKey] ?? message });
});
