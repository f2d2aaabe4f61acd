// Paths count from the repository's root, where ./run starts eslint.

import js from "@eslint/js";
import globals from "globals";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  {
    files: ["src/**"],
    rules: { "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Recorded text must stay text." }))] },
  },
];
