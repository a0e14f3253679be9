import js from "@eslint/js";
import typescript from "typescript-eslint";

// scripts/lint runs this from the repository's root, for the status page's script too.
const globals = { document: "readonly", fetch: "readonly", setInterval: "readonly", process: "readonly" };

export default [js.configs.recommended, ...typescript.configs.strict, { languageOptions: { globals } }];
