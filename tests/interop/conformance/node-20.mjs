// The suite imports `globSync`, which came with Node 22, for a command that we do not run.

import { register } from "node:module";

/** @param {string} source @returns {string} */
const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;

const fs = asModule(`export * from "node:fs"; export const globSync = undefined;`);

register(
  asModule(`export const resolve = (name, context, next) =>
    next(name === "fs" && context.parentURL.endsWith("/conformance/dist/index.js") ? ${JSON.stringify(fs)} : name, context);`),
);
