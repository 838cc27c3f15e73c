// The part of highlight.js that we use. Its own types would bring a browser's globals into the whole project.
declare const hljs: {
  registerLanguage(name: string, grammar: unknown): void;
  registerAliases(aliases: string | string[], options: { languageName: string }): void;
  getLanguage(name: string): object | undefined;
  highlight(code: string, options: { language: string; ignoreIllegals: boolean }): { value: string };
};
export default hljs;
