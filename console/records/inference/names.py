"""What the words in a field's name suggest that it holds."""

import re
from functools import lru_cache

from console.records.inference.lexicon import BINDS, BREAK, NUMBER, UNKNOWN, ZERO, Lexicon, split_words

Hints = frozenset[str]  # the meanings of a name's words

# Latin words are spelled without accents.
_WORDS = Lexicon(
    {
        # Results
        "error": """error errors err errs errno errored exception exceptions exc traceback stacktrace stack_trace
            failure failures failed fail fails fault faults problem problems fatal panic crash crashed fehler*
            fehlgeschlagen* ausnahme probleme erreur erreurs echec echecs echou* errores fallo fallos fallas fallid*
            excepcion erro erros falha falhas falhou excecao errore errori
            virhe* hata hatalar* chyba chyby chyb fout fouten foutmelding* blad bledy bledow fel feil fejl hiba hibak
            eroare erori kesalahan σφάλμα* خطأ أخطاء ошиб* сбо* неудач*
            исключени* помилк* 错误 錯誤 失败 失敗 异常 異常 报错 エラー 例外 오류 에러 실패""",
        "halt": """halted halt aborted abort killed timed_out timedout interrupted cancelled canceled terminated oom
            partial incomplete degraded broken gave_up bailed tripped unhealthy stalled abgebrochen abbruch*
            angehalten interrompu* annule* abandonne* abortad* cancelad* interrumpid* interrompid* detenid* прерван*
            отменен* 中止 中断 中斷 超时 중단""",
        "stop": "stopped stop timeout blocked gestoppt arrete parado остановлен* 停止 タイムアウト",
        "success": """ok okay success successful successfully succeeded succeed passed pass healthy good worked
            erfolg erfolgreich geklappt succes reussi reussie reussite exito exitoso exitosa correcto sucesso successo
            gelukt sukces успех успеш* 成功 正常 성공""",
        "status": """status state stat health zustand statut etat estado estatus situacao stato статус состояние 状态
            狀態 状態 ステータス 상태""",
        "result": """result res outcome conclusion verdict disposition ergebnis resultat resultado esito resultaat wynik
            rezultat tulos tila sonuc durum stav hasil utfall udfald vysledek vysledok eredmeny allapot ket_qua
            trang_thai uitkomst αποτέλεσμα κατάσταση نتيجة الحالة підсумок стан
            результат итог 结果 結果 결과""",
        "results": "results statuses outcomes ergebnisse resultats resultados результаты",
        "exit": """exit rc ret retval return returncode retcode exitcode exitstatus ruckgabe* rueckgabe* retour sortie
            salida saida retorno uscita wyjscia cikis afsluitcode slutkod* paluukoodi exit_value return_value pipestatus
            возврата выхода завершения_код 退出 返回码 返回值 終了コード 戻り値 종료코드""",
        "code": "code codigo codice kod kode kodu koodi код 码 碼 代码 コード 코드",
        "http": "http response resp",
        "level": "level lvl levelname severity loglevel log_level niveau nivel уровень 级别 レベル",
        "message": """message msg detail details reason note notes summary info output comment remarks meldung
            nachricht grund raison mensaje motivo mensagem сообщение причина 消息 信息 原因 备注 メッセージ 理由""",
        "warning": "warn warning warnings warnungen avertissements advertencias avisos 警告",
        "not": "no non not without free ohne sans sin sem без 无",
        # What makes a result no result of this run
        "setting": """max min limit threshold allow allowed expected expect ignore ignored tolerated tolerance budget
            policy on_error on_failure on_fail on_success notify_on retry_on fail_on fail_fast if default enabled
            handler strategy mean std avg median abs absolute squared rms margin rate ratio pct fixed resolved
            recovered retried suppressed known""",
        "input": "config cfg settings options opts params parameters args kwargs argv env input inputs payload",
        "exceeded": "exceeded exhausted rate_limit rate_limited",
        "past": """prev previous previously prior history yesterday old earlier recent vorher* precedent* anterior
            предыдущ* 上一 历史 前回""",
        "attempt": "attempt attempts retry retries tries try versuch* tentative* intento* tentativa* попыт* 重试",
        "last": "last latest letzt* dernier* ultim* последн* 最后 最近 上次 最終 마지막",
        "streak": "consecutive streak",
        "lifetime": "lifetime cumulative all_time alltime ever",
        "total": "total totals gesamt* всего 总",
        "count": """count counts cnt n num nb number anzahl nombre cantidad quantidade количество число bytes size rows
            数 数量 件数 次数""",
        "pointer": """path file filename dir folder url uri link log logfile pfad datei fichier archivo arquivo
            путь файл""",
        # Times
        "start": """start started starts starting begin began begun launched startzeit* beginn anfang gestartet debut
            demarr* inicio iniciad* comienzo inizio alku* poczatek baslangic начал* старт запуск* 开始 開始 시작""",
        "end": """end ended ends finish finished closed ende endzeit* beendet fin termine* fim termino terminad*
            finalizad* fine einde loppu* koniec slut bitis конец конца окончани* завершен* 结束 結束 終了 종료""",
        "done": "done complete completed completion abgeschlossen fertig completad* concluid* 完成 完了 완료",
        "made": """generated produced built exported written saved reported published_run erzeugt generiert genere*
            generad* gerad* сформирован* 生成""",
        "write": """updated update modified write logged recorded checked check seen synced sync refreshed fetched
            scraped collected executed ran beat heartbeat ping now alive aktualisiert* ausgefuhrt ausgefuehrt
            mis_a_jour mise_a_jour maj actualizad* actualizacion atualizad* atualizacao обновлен* 更新 갱신""",
        "created": "created creation inserted queued erstellt* cree cread* criad* создан* 创建 作成",
        "time": """time timestamp ts at datetime dt date day when utc epoch unix stamp iso zeit zeitpunkt zeitstempel
            uhrzeit datum tag heure horodatage jour fecha hora horario data_hora quando tijd время дата 时间 時間 日期
            时刻 時刻 日時 日付 시간 날짜 일시""",
        "scheduled": "scheduled planned slot geplant* planifie* prevu* programad* agendad* 计划 予定",
        "future": """next expires expiry expire expiration until deadline due eta nachst* naechst* prochain* proxim*
            следующ* 下次 次回""",
        "period": """since from to as_of asof target period window interval range cutoff watermark cursor oldest newest
            earliest first through logical partition published release pub effective valid boot booted install
            installed commit mtime birth""",
        "duration": """duration elapsed took runtime latency seconds secs dauer laufzeit duree duracion duracao durata
            длительность 耗时 时长 所要""",
        "progress": "progress percent current remaining lock locked owner fortschritt 进度 進捗",
        # Whose rows, and which part
        "job": """job jobs task agent script pipeline workflow cron cronjob routine bot dag flow automation aufgabe
            auftrag skript tache tarea trabajo tarefa rotina lavoro taak zadanie tehtava uppgift opgave oppgave jobb
            uloha feladat gorev tugas завдання задач* задани* скрипт 任务 任務 作业 脚本
            ジョブ タスク 작업""",
        "name": "name label service program command cmd func nom nombre_de nome имя название 名称 名前 名 이름",
        "part": """step steps table tables model models part component substep subtask node shard schritt* tabelle*
            modell etape* modele paso pasos tabla modelo etapa* passo tabela шаг* таблиц* модель 步骤 步驟 表 模型
            ステップ テーブル モデル 工程 단계""",
        "stage": "stage phase stufe fase этап стадия 阶段 階段 段階 フェーズ",
        "run": """run runs execution exec invocation batch build session correlation trace cycle lauf* durchlauf
            ausfuhrung ausfuehrung lot ejecucion corrida lote execucao прогон* выполнени*
            运行 執行 执行 批次 実行 실행""",
        "id": "id uuid guid identifier key hash sha nr kennung identifiant идентификатор ид 编号 番号",
        "relation": """by after before parent upstream downstream depends dependency trigger triggered caller
            ausloser declencheur""",
        "setup": """host hostname server machine user username mode version branch region environment worker thread
            database db dry debug force forced manual verbose cached cache changed changes new""",
        "filler": "is was has had have did of de da do du la le des the a el am em en um 是否 の",
    }
)
_MEANINGLESS = frozenset({"filler", NUMBER, ZERO, BINDS, BREAK})
_LONGEST_NAME = 60
_SHELL_EXIT_CODES = ("$?", "${?}")
_SHORT_FOR_EXIT_CODE = frozenset({"ec", "rv", "xc", "es", "ex", "xs", "xit", "ecode", "rcode", "xcode", "rval", "rtn"})
_AS_OF = r"\b(?:as ?of|as at|valid at|effective at)\b"
NO_HINTS: Hints = frozenset({UNKNOWN})


@lru_cache(4096)
def hints_in(name: str) -> Hints:
    """Return what a name's words mean: `fetchErrorCount` gives "unknown", "error" and "count"."""
    if name.strip() in _SHELL_EXIT_CODES:
        return frozenset({"exit"})
    is_data = len(name) > _LONGEST_NAME or "://" in name or name.count("/") > 1  # a key such as a URL
    if is_data:
        return NO_HINTS
    return frozenset(_WORDS.meanings(split_words(name))) - _MEANINGLESS or NO_HINTS


def hints_along(column: tuple[str, ...]) -> Hints:
    """Return the hints in a nested field's name, and in the names of the members that hold it."""
    if len(column) == 1:
        return hints_in(column[0])
    return hints_in(column[-1]).union(*(hints_in(key) - {UNKNOWN} for key in column[:-1]))


def may_hold_http_codes(name: str) -> bool:
    """Return whether a 404 under this name is a status, unlike one in `response_ms`, `area_code` or `result`."""
    hints = hints_in(name) - {"last"}
    said = hints & {"http", "status", "code"}
    return bool(said) and (hints == said or len(said) > 1 or name.lower().endswith("status"))


def is_about_another_run(hints: Hints) -> bool:
    """Return whether a field holds a setting, an input, a warning, or something of an earlier or a later run."""
    if "input" in hints and "error" not in hints:
        return True
    is_a_setting = "setting" in hints and "exceeded" not in hints
    return is_a_setting or not hints.isdisjoint(("past", "future", "warning"))


@lru_cache(4096)
def may_abbreviate_exit_code(name: str) -> bool:
    """Return whether a name is like `ec`, `rsync_rv` or `?`, which may as well stand for something else."""
    words = split_words(name)
    if not words:
        return "?" in name
    return words[-1] in _SHORT_FOR_EXIT_CODE and hints_in(name) <= {UNKNOWN, "last", "run", "job", "code"}


def is_named_as_of(column: tuple[str, ...]) -> bool:
    """Return whether a name is like `as_of`, which may date the file, and not like `prices_as_of`, which dates data."""
    words = " ".join(split_words(column[-1]))
    rest, count = re.subn(_AS_OF, "time", words)
    return bool(count) and hints_along((*column[:-1], rest)) <= {"time", "status", "last", "progress", "run"}
