// Keeping recorded text from hiding anything, or from reordering what is around it.

const INVISIBLE = /(?![\n\t ])[\p{Cc}\p{Z}\p{Default_Ignorable_Code_Point}\p{Co}\p{Cs}\p{Noncharacter_Code_Point}\u2800\ufff9-\ufffb]/gu;
/** Joiners, variation selectors and the wide space, which some scripts and emoji are written with. */
const PART_OF_WORDS = /[\p{Join_Control}\p{Variation_Selector}\u3000]/u;
const AFTER_SUCH_A_SCRIPT = /[\p{Lo}\p{Mc}\p{So}\p{Emoji_Modifier}]\p{Mn}?$/u;

/** @type {(text: string, spell: (hidden: string) => string) => string} */
function spelled(text, spell) {
  return text.replace(INVISIBLE, (hidden, at) => {
    const before = text.slice(Math.max(0, at - 4), at);
    // A run of them could carry a message.
    const isInWord = PART_OF_WORDS.test(hidden) && !before.endsWith(hidden) && AFTER_SUCH_A_SCRIPT.test(before);
    return isInWord ? hidden : spell(hidden);
  });
}

/** @type {(text: string) => string} With invisible characters spelled out, as the command prints them. */
export const visible = (text) => spelled(text, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);

/** @type {(json: string) => string} The same value, with those characters as JSON's escapes. */
export const visibleJson = (json) =>
  spelled(json, (hidden) => hidden.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join(""));

/** @type {(answer: {by: string | null, unverified_login?: string, is_claim?: boolean} | null) => string | null} Who answered. The mark comes first, where no name can push it out of sight. */
export function signer(answer) {
  if (!answer || answer.by === null) return null;
  if (answer.is_claim) return `(the laptop's claim) ${answer.by}`;
  return answer.unverified_login === undefined ? answer.by : `(unverified, login ${answer.unverified_login}) ${answer.by}`;
}

/** @type {(text: string, length: number) => string} Keeps both ends, since that of a path is its file's name. */
export function shortened(text, length) {
  const characters = text.length > length ? [...text] : [];
  if (characters.length <= length) return text;
  return `${characters.slice(0, length / 2).join("")} … ${characters.slice(-length / 2).join("")}`;
}
