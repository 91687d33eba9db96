"""What a status means when it is none of the usual words: `SOFT_FAIL`, `failed at fetch: ...`, `erfolgreich`, `✅`.

One word of failure makes a failure. A success needs every word before the first colon, comma or bracket to be known.
"""

import re
from functools import lru_cache

from console.records.inference.lexicon import BINDS, BREAK, NUMBER, UNKNOWN, ZERO, Lexicon, split_words

# Latin words are spelled without accents.
_WORDS = Lexicon(
    {
        "failed": """fail fails failed failing failure failures error errors errored err exception exceptions fatal
            traceback panic crash crashed abort aborted killed timeout timedout timed_out halted unsuccessful nok oom
            sigkill sigterm sigsegv sigabrt oomkilled segfault
            interrupted fehler* fehlgeschlagen fehlschlag gescheitert abgebrochen abbruch erfolglos absturz
            zeituberschreitung erreur erreurs echec* echou* interrompu* fallo fallos fallido fallida falla errores
            fracaso abortado erro erros falha falhas falhou falhado errore errori fallito fallita fout mislukt blad
            misslyckades misslyckad mislyktes feilet fejlet epaonnistui virhe selhalo chyba niepowodzenie sikertelen
            hiba esuat eroare that_bai αποτυχία σφάλμα فشل невдало невдача hata basarisiz gagal
            ошибк* сбой сбои сбоем провал* неудач* неуспе* прерван* авари* таймаут
            помилк* 失败 失敗 错误 錯誤 出错 异常 異常 超时 报错 中止 中断 エラー 例外 タイムアウト 실패 오류 에러
            ❌ ✗ ✘ ✖ ❎ 🔴 🟥 💥 🚨 ⛔ 🛑 🚫 👎 💀 ❗""",
        # These are failures in a status field. Elsewhere they may describe the data, as in `trend = "down"`.
        "poor": """partial partially incomplete degraded unhealthy down broken bad ko ng red critical crit canceled
            cancelled terminated died denied refused unreachable unavailable teilweise kaputt partiel* annule*
            parcial* cancelad* incomplet* частичн* отменен* 部分 一部 取消 キャンセル""",
        # These give the cause of a failure, and no word before them denies it.
        "cause": """disk_full no_space out_of_memory permission_denied access_denied connection_refused connection_reset
            could_not couldn cannot unable no_such_file unauthorized forbidden bad_gateway quota_exceeded""",
        "ok": """ok okay success successful successfully succeeded succeed completed complete done erfolg erfolgreich
            erledigt fertig abgeschlossen succes reussi reussie reussite exito exitoso exitosa exitosamente completado
            completada hecho sucesso concluido concluida bem_sucedido successo riuscito completato gelukt geslaagd
            voltooid lyckades vellykket gennemfort onnistui uspech sikeres thanh_cong επιτυχία نجاح вдало
            sukces basarili sukses berhasil успех успешно успешен успешный успешная готово выполнено выполнен
            ок успішно 成功 完成 完了 正常 성공 완료 정상 ✅ ✔ ✓ ☑ 🟢 🟩 👍 🎉""",
        # These are successes of a whole run. An entry or a manifest that says so may be only half-way.
        "good": """pass passed good healthy green up executed sent posted delivered uploaded synced processed updated
            unchanged no_change no_changes nochange noop no_op up_to_date not_modified nothing_to_do nothing_new
            no_new_data no_updates correcto correcta gut bestanden""",
        "start": """start started starting begin began begun gestartet beginn demarre demarrage debut iniciado iniciada
            inicio avviato gestart старт запуск запущен запущено начало начат 开始 開始 启动 시작 🚀""",
        "running": """running processing in_progress inprogress executing lauft laeuft laufend in_bearbeitung in_arbeit
            en_cours en_curso en_proceso en_progreso ejecutando procesando en_ejecucion em_andamento em_execucao
            executando processando in_corso bezig выполняется в_процессе в_работе обработка 运行中 执行中 进行中 处理中
            運行中 実行中 処理中 進行中 실행중 진행중 ⏳ 🔄""",
        "waiting": """wartend ausstehend geplant en_attente a_faire pendiente en_cola pendente na_fila in_attesa
            ожидает ожидание в_очереди 待处理 等待中 排队中 未处理 待機中 未処理 대기""",
        "skipped": """skip skipped skipping ubersprungen uebersprungen ignoree saute omitido omitida saltado pulado
            ignorado saltato overgeslagen пропущен* 跳过 跳過 スキップ 건너뜀 ⏭""",
        "ended": """finished finish ended end closed exited beendet ende termine terminee fini fin terminado finalizado
            finalizada fim завершен завершено завершена окончен конец 结束 結束 終了 종료 🏁""",
        "not": """no not non without never nicht kein keine ohne pas sans aucun aucune sin nao sem nenhum senza geen
            niet не без 未 不 无 無 没有""",
        "none": "none false null nil нет なし 無し ありません 없음",
        "warning": "warn warning warnings warnung* avertissement* advertencia* aviso* предупрежд* 警告 경고 ⚠",
        "filler": """run job task backup sync script pipeline workflow process execution all with is was has been the
            and status exit code lauf mit avec con com tache tarea tarefa с задача 已 任务 执行 运行 备份 処理 実行
            しました""",
    }
)
_LONGEST_READ = 2000
_NEUTRAL = frozenset({"filler", NUMBER, ZERO})
_DENIALS = frozenset({"not", "never", "nicht", "pas", "niet", "nao", "не"})
_MISHAPS = frozenset({"missing", "invalid", "lost", "corrupt", "malformed", "unexpected", "rejected", "didn", "wasn"})
_EXCEPTION_NAME = r"(?:[\w.]*[a-z](?:Error|Exception)|Traceback|[Ff]ailed|FAILED|ERROR|FATAL)(?:[: ]|$)"


@lru_cache(2048)
def meaning_of_status(text: str) -> str:
    """Return "failed", "poor", "ok", "good", "start", "running", "waiting", "skipped", "ended" or "unknown"."""
    meanings = _read(text)
    kinds = set(_head(meanings)) - _NEUTRAL
    if kinds == {"skipped"}:
        return "skipped"
    if "failed" in meanings or "cause" in meanings:
        return "failed"
    if "poor" in meanings:
        return "poor"
    if "not" in kinds and not kinds.isdisjoint(("ok", "good")):
        return "poor"
    if "none" in meanings:  # as in "success: false"
        return UNKNOWN
    if kinds & {"ok", "good"}:
        return _success_among(kinds)
    if kinds == {"start", "running"}:
        return "start"
    is_plain = len(kinds) == 1 and kinds <= {"start", "running", "waiting", "ended"}
    return kinds.pop() if is_plain else UNKNOWN


def _success_among(kinds: set[str]) -> str:
    """Return "ok" or "good" for a phrase with these meanings, or "unknown" if any of them may qualify it."""
    if not kinds <= {"ok", "good", "ended"}:
        return UNKNOWN
    return "ok" if "ok" in kinds else "good"


@lru_cache(2048)
def mentions_failure(text: str) -> bool:
    """Return whether a message has a word of failure that it does not deny, as "0 errors" does."""
    words = [word for word in text[:_LONGEST_READ].split() if not re.search(r"/|\w\.[a-z]{2,5}\b", word)]  # no paths
    return not {"failed", "cause"}.isdisjoint(_read(" ".join(words)))


def mentions_trouble(text: str) -> bool:
    """Return whether a message speaks of a failure, or of something amiss, as "page never loaded" does."""
    words, meanings = split_words(text[:_LONGEST_READ]), _read(text)
    is_denial = "not" in meanings and not _DENIALS.isdisjoint(words) and "skipped" not in meanings
    is_mishap = (
        "not" not in meanings and ZERO not in meanings and ("poor" in meanings or not _MISHAPS.isdisjoint(words))
    )
    return mentions_failure(text) or is_denial or is_mishap


@lru_cache(2048)
def is_failure(text: str) -> bool:
    """Return whether text says little but that something failed, as "upload_failed" and "ERROR: no disk" do."""
    if re.match(_EXCEPTION_NAME, text) or re.fullmatch(r"\w+[_-](?i:failed|error|fail)", text):
        return mentions_failure(text)
    if re.match(r"[0-9./]|https?:", text):
        return False
    head = _head(_read(text[:80]))
    return ("failed" in head or "cause" in head) and UNKNOWN not in head


def is_warning(text: str) -> bool:
    """Return whether a message calls itself a warning, and no failure."""
    meanings = _read(text)
    return "warning" in meanings and "failed" not in meanings


def says_nothing_failed(text: str) -> bool:
    """Return whether a message is only a way to say that there is no error, such as "ok", "keine" or "no errors"."""
    return len(text) < 40 and set(_read(text)) <= {"ok", "not", "none", ZERO} and meaning_of_status(text) != "poor"


def _head(meanings: list[str]) -> list[str]:
    """Return the meanings before the first colon, comma or bracket that follows a word."""
    head: list[str] = []
    for meaning in meanings:
        if meaning not in (BINDS, BREAK):
            head.append(meaning)
        elif not _NEUTRAL.issuperset(head):
            break
    return head


def _read(text: str) -> list[str]:
    """Return the meaning of each word. A failure that is denied, as in "no errors" or "failed=0", becomes "ok"."""
    meanings = _WORDS.meanings(split_words(text[:_LONGEST_READ]))
    for position, meaning in enumerate(meanings):
        if meaning == "failed":
            denial = _denial_of(meanings, position)
            if denial is not None:
                meanings[position], meanings[denial] = "ok", "filler"
    return meanings


def _denial_of(meanings: list[str], position: int) -> int | None:
    """Return the position of the word that denies the failure at this one, or None if no word does."""
    start = position + 1
    is_bound = meanings[start : start + 1] == [BINDS]
    start += is_bound
    value, *rest = meanings[start : start + 3] or [BREAK]
    is_whole_value = not rest or rest[0] == BREAK or rest[1:] == [BINDS]  # unlike the 0 in "failed: 0 rows written"
    if value in (ZERO, "none") and is_whole_value and (is_bound or value == "none"):
        return start
    before = meanings[max(0, position - 2) : position]
    is_counted = is_bound and value == NUMBER
    if before[-1:] in (["not"], [ZERO]) and not is_counted and before != ["filler", ZERO]:
        return position - 1
    return None
