// Globs in lower case, with `*` and braces. They are data, so that git can be given the same list.

const DATA = "{json,yml,yaml,toml,ini,xml,csv,txt,db,properties}";

/** The names of files that hold keys or passwords, in whichever folder. */
export const SECRET_NAMES: readonly string[] = [
  ".env*",
  "*.{env,pem,key,p8,p12,pfx,pkcs8,pkcs12,ppk,jks,jceks,keystore,keytab,kdbx,gpg,agekey,ovpn,keychain,keychain-db}",
  "*.{tfvars,tfvars.json,tfstate,kubeconfig,publishsettings}",
  "id_{rsa,dsa,ecdsa,ed25519}*",
  "ssh_host_*_key",
  "npmrc",
  "{.,_}{netrc,npmrc,pypirc,pgpass,htpasswd,git-credentials,my.cnf,s3cfg,vault-token,dockercfg,dev.vars}",
  ".{boto,databrickscfg,mylogin.cnf,pg_service.conf,passwd-s3fs,sentryclirc,terraformrc,claude.json}",
  ".{bash,zsh,psql,mysql,python,node_repl,rediscli}_history",
  "{.,}vault{_,-}pass{,word}{,.txt}",
  "{.,}{credential,secret}{,s}",
  `{.,}{credential,secret}{,s}{,.*}.${DATA}`,
  "*service{-,_,}account{,-,_}key*.json",
  "{service{-,_,}account,client_secret}*.json",
  "*{-,_}{credentials,service-account,service_account}.json",
  "*firebase-adminsdk*.json",
  "{*accesskeys,*_credentials,rootkey}.csv",
  "{kubeconfig,kubeconfig.yaml,kubeconfig.yml,token.json,token.pickle,kaggle.json,rclone.conf,local.settings.json}",
  // The agent's temporary copy of a file that it is changing.
  ".parallel-agent-*",
];

/** These match a name above, and are public. */
export const PUBLIC_NAMES: readonly string[] = ["id_*.{pub,py,js,ts,go,rs,rb,java,c,h,md}", "*.d.ts"];

/** Folders whose whole contents are secret, and files that are secret because of their location. */
export const SECRET_PLACES: readonly string[] = [
  ".{ssh,aws,gnupg,kube,azure,oci,aliyun,ncloud,secrets,password-store}",
  ".config/{anthropic,gcloud,gh,glab-cli,hub,doctl,hcloud,rclone,op,sops,stripe,github-copilot,parallel-agent}",
  ".local/share/keyrings",
  ".docker/config.json",
  "{.composer,.codex,.config/composer,.config/containers}/auth.json",
  ".m2/settings{,-security}.xml",
  ".gradle/gradle.properties",
  "{.huggingface,.cache/huggingface}/{token,stored_tokens}",
  ".git/config{,.worktree}",
];

/** What these folders hold is secret, unless it is the source code that handles secrets. */
export const SECRET_FOLDERS: readonly string[] = ["{secrets,credentials}"];
export const SOURCE_NAMES: readonly string[] = [
  "*.{,c,m}{j,t}s",
  "*.{dart,hpp,pyi,proto,scss,less,lua,zig,m,mm,graphql}",
  "{makefile,cmakelists.txt,package.json,tsconfig.json,cargo.toml,go.mod,pyproject.toml}",
  "*.{jsx,tsx,map,py,go,rs,rb,java,kt,cs,php,c,cc,cpp,h,swift,scala,ex,exs,vue,svelte,md,mdx,rst,html,css,tf}",
];

/** The source of a regular expression that matches any of these globs. */
export function patternOf(globs: readonly string[]): string {
  const translations: Record<string, string> = { "{": "(?:", "}": ")", ",": "|", "*": "[^/]*", ".": "\\." };
  return `(?:${globs.map((glob) => glob.replace(/[{},*.]/g, (sign) => translations[sign] ?? sign)).join("|")})`;
}
