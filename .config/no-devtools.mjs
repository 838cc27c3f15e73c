// Takes the place of react-devtools-core, an optional package that Ink uses only in development.
export default {};
